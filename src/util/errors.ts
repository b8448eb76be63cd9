export type ProblemKind =
  /** Bad input, or a check that failed before anything was changed. */
  "refused" | "failed" | "locked" | "interrupted";

/** An error meant for the user: it is printed as it is, with no stack trace. */
export class Problem extends Error {
  constructor(
    readonly kind: ProblemKind,
    message: string,
    /** What to do about it. */
    readonly hint?: string,
  ) {
    super(message);
  }
}

export const refusal = (message: string, hint?: string): Problem => new Problem("refused", message, hint);
export const failure = (message: string, hint?: string): Problem => new Problem("failed", message, hint);
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const isProblem = (error: unknown, ...kinds: ProblemKind[]): error is Problem =>
  error instanceof Problem && kinds.includes(error.kind);

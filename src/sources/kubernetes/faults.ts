// Gathers the faults of manifests, so that one error can name them all.

import { isProblem, Problem } from "#util";

const MOST_SHOWN = 100;

export interface Fault {
  readonly message: string;
  readonly hint?: string;
  /** Where it is in its document. */
  readonly path?: string;
}

function describe(faults: readonly Fault[]): string {
  const lines = faults.slice(0, MOST_SHOWN).map(({ message, hint }) => `  ${message}${hint ? ` ${hint}` : ""}`);
  const more = faults.length > MOST_SHOWN ? [`  and ${faults.length - MOST_SHOWN} more`] : [];
  return [`${faults.length} things are refused. Nothing was changed.`, ...lines, ...more].join("\n");
}

/** `rest` is set if the value makes sense without what was refused, so that the checks can go on with it. */
export class Faults extends Problem {
  constructor(
    readonly faults: readonly Fault[],
    readonly rest?: { readonly value: unknown },
  ) {
    const [only] = faults.length === 1 ? faults : [];
    super("refused", only?.message ?? describe(faults), only?.hint);
  }
}

/** A manifest's text is all that it shows, so a fault that two checks find is named once. */
export function refuseAll(faults: readonly Fault[], rest?: Faults["rest"]): void {
  if (faults.length > 0) throw new Faults([...new Map(faults.map((one) => [one.message, one])).values()], rest);
}

/** Throws anything else on. */
export function faultsIn(error: unknown): readonly Fault[] {
  if (!isProblem(error, "refused")) throw error;
  return error instanceof Faults ? error.faults : [{ message: error.message, hint: error.hint }];
}

/** Like `map`, but it goes on past a refusal, and ends with all of them. `whole` puts the results together. */
export function checkEach<T, R, W = R[]>(
  items: readonly T[],
  check: (item: T, index: number) => R,
  whole: (results: R[]) => W = (results) => results as W,
): W {
  const faults: Fault[] = [];
  let usable = true;
  const results = items.map((item, index) => {
    try {
      return check(item, index);
    } catch (error) {
      for (const fault of faultsIn(error)) faults.push(fault);
      const rest = error instanceof Faults ? error.rest : undefined;
      usable &&= rest !== undefined;
      return rest?.value as R;
    }
  });
  if (faults.length > 0) refuseAll(faults, usable ? { value: whole(results) } : undefined);
  return whole(results);
}

/** Runs checks that do not depend on each other. */
export function checkAll<const T extends readonly unknown[]>(...checks: { [K in keyof T]: () => T[K] }): T {
  try {
    return checkEach(checks, (check) => check()) as unknown as T;
  } catch (error) {
    throw new Faults(faultsIn(error));
  }
}

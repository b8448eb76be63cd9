import type { Move, Replica, ReplicaFailure, ReplicaRef } from "#model";
import type { Readiness } from "./seams.ts";

type State =
  | { readonly phase: "planned"; readonly incoming?: undefined }
  | { readonly phase: "created" | "finished"; readonly incoming: ReplicaRef }
  | { readonly phase: "ready"; readonly incoming: ReplicaRef; readonly readyMs?: number }
  | { readonly phase: "failed"; readonly incoming?: ReplicaRef; readonly failure: ReplicaFailure }
  | { readonly phase: "reverted"; readonly incoming?: ReplicaRef };

/** One move of the plan while it is carried out: planned, created, then ready or finished. It can fail in any phase. */
export class Replacement {
  private current: State;
  private closed = false;

  constructor(
    readonly move: Move,
    readonly outgoing?: Replica,
  ) {
    this.current =
      typeof move.incoming === "object" ? { phase: "created", incoming: move.incoming } : { phase: "planned" };
  }

  get state(): State {
    return this.current;
  }

  /** It can still be reverted: that has not happened yet, and the outgoing replica has not been removed. */
  get open(): boolean {
    return !this.closed;
  }

  is(...phases: State["phase"][]): boolean {
    return phases.includes(this.current.phase);
  }

  created(incoming: ReplicaRef): void {
    this.current = { phase: "created", incoming };
  }

  passed(incoming: ReplicaRef, { finished, readyMs }: Readiness): void {
    this.current = finished ? { phase: "finished", incoming } : { phase: "ready", incoming, readyMs };
  }

  failed(failure: ReplicaFailure): void {
    this.current = { phase: "failed", incoming: this.current.incoming, failure };
  }

  reverted(): void {
    if (!this.is("failed")) this.current = { phase: "reverted", incoming: this.current.incoming };
    this.close();
  }

  close(): void {
    this.closed = true;
  }
}

export const incomingOf = (replacements: readonly Replacement[]): ReplicaRef[] =>
  replacements.flatMap(({ state }) => state.incoming ?? []);

export const outgoingOf = (replacements: readonly Replacement[]): Replica[] =>
  replacements.flatMap(({ outgoing }) => outgoing ?? []);

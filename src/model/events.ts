import { messageOf, Problem } from "#util";
import type { RolloutState } from "./history.ts";
import type { Action, ProjectPlan, ResourceStep } from "./plan.ts";
import type { Responses } from "./replica.ts";

export type RunEvent =
  | { readonly type: "plan"; readonly plan: ProjectPlan }
  /** A step of the work. `output` is a line that a container, a hook or a build wrote. */
  | {
      readonly type: "progress" | "output" | "note" | "warning";
      readonly service?: string;
      readonly text: string;
      /** Progress that comes many times a second, of which a log wants little. */
      readonly tick?: boolean;
      /** Output that a terminal shows only if its step has `failed`. */
      readonly folded?: boolean;
    }
  | { readonly type: "finished"; readonly service?: string; readonly failed?: boolean }
  /** Values that must not be printed from now on. */
  | { readonly type: "mask"; readonly values: readonly string[] };

export type Emit = (event: RunEvent) => void;

export interface ReplicaFailure {
  readonly replica: string;
  readonly reason: string;
  readonly hint?: string;
  readonly logs: readonly string[];
  readonly probes: readonly string[];
  /** Set if it failed by its responses. */
  readonly responses?: Responses;
}

export interface Outcome {
  readonly state: Exclude<RolloutState, "rolling">;
  readonly failures: readonly ReplicaFailure[];
  /** Its containers have exited with status 0. */
  readonly finished?: boolean;
  /** How long its slowest new replica took to turn healthy. */
  readonly readyMs?: number;
  /** Why it failed, where no replica is to blame. */
  readonly error?: string;
}

export interface ServiceResult extends Omit<Outcome, "state"> {
  readonly service: string;
  readonly action: Action;
  readonly state: Outcome["state"] | "unchanged" | "not-started";
  readonly revision?: number;
  readonly seconds: number;
  /** The replicas that run now, for a service that did not complete. */
  readonly serving?: readonly { readonly name: string; readonly revision?: number; readonly ready: boolean }[];
  /** For a canary that is paused. */
  readonly canary?: CanaryView;
  /** What the user can type next. */
  readonly next?: readonly string[];
}

export interface Summary {
  readonly project: string;
  readonly result: "ok" | "failed" | "interrupted" | "dry-run";
  readonly plan: ProjectPlan;
  readonly services: readonly ServiceResult[];
  /** The plan's sites that came or went. */
  readonly sites?: readonly ResourceStep[];
  /** For a command on manifests: what became of each object. */
  readonly objects?: readonly ObjectResult[];
  /** A failure after the services, such as the project's post-deploy command. */
  readonly error?: string;
}

/** An outcome that may still change: a first deploy's containers are watched while other work goes on. */
export interface RolloutResult extends Outcome {
  readonly later?: Promise<Outcome>;
}

/** A Problem fails its service. Anything else, or the loss of the lock, ends the command. */
export function outcomeOf(error: unknown): Outcome {
  if (!(error instanceof Problem) || error.kind === "locked") throw error;
  return error.kind === "interrupted"
    ? { state: "interrupted", failures: [] }
    : { state: "failed", failures: [], error: messageOf(error) };
}

export const COMPLETE: Outcome = { state: "complete", failures: [] };

export interface ObjectResult {
  /** As kubectl writes it: `deployment.apps/web`. */
  readonly object: string;
  readonly result:
    | "created"
    | "configured"
    | "unchanged"
    | "deleted"
    | "exposed"
    | "edited"
    | "image updated"
    | "env updated"
    | "patched";
}

export interface CanaryView {
  /** A percentage. */
  readonly share: number;
  /** A request with either of these reaches the canary. None for a gateway that carries TCP. */
  readonly header?: string;
  readonly cookie?: string;
}

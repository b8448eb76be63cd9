import type { DesiredState, HostHooks, ProjectPlan, Revision, ServiceRecord } from "#model";

/** What a command asks `converge` to do. */
export interface ChangeRequest extends DesiredState {
  /** Risks that the plan cannot see, which the user must accept first. */
  readonly questions?: readonly string[];
  /** Throws if the plan cannot be carried out, for a reason that only the files show. */
  readonly check?: (plan: ProjectPlan) => void;
  /** The project's own deploy hooks. */
  readonly hooks?: HostHooks;
  /** Services that are left alone, with the cause, so that the plan can name them. */
  readonly skipped?: Readonly<Record<string, string>>;
  /** Services whose rollout has just failed. Whatever was aimed at their new version goes back to the one that serves. */
  readonly failed?: readonly string[];
  /** Paused services are rolled out all the same. */
  readonly unpauses?: boolean;
  /** It takes an earlier change back, and so is not itself one that an undo would take back. */
  readonly undoes?: boolean;
  /** A new revision's cause, if not the plan's, its commit, and the earlier change that it repeats. */
  readonly stamp?: (service: string) => Partial<Pick<Revision, "cause" | "commit" | "change" | "added">>;
  /** The command's own change, made once nothing can be refused any more and before any service is touched. */
  readonly commit?: () => Promise<void>;
  /** The command's own edit of a service's record, made when that service's step begins. */
  readonly amend?: (service: string, record: ServiceRecord) => ServiceRecord;
}

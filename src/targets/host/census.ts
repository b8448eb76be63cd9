import { setName, setNameOf } from "#model/identity";
import { isLive, type Replica } from "#model/replica";
import type { PinnedGoal } from "./containers/driver.ts";
import type { ServiceRun } from "./context.ts";

/** Counts a service's running replicas by replica set, and notes each change among its events. */
export class Census {
  /** The set of each running replica, by ID. */
  private sets: ReadonlyMap<string, string>;

  constructor(
    private readonly job: ServiceRun,
    private readonly goal: PinnedGoal,
    replicas: readonly Replica[],
  ) {
    this.sets = this.setsOf(replicas);
  }

  update(replicas: readonly Replica[]): void {
    this.change(this.setsOf(replicas));
  }

  started(ids: readonly string[]): void {
    const name = setName(this.goal.workload.name, this.goal.pinned);
    this.change(new Map([...this.sets, ...ids.map((id) => [id, name] as const)]));
  }

  stopped(ids: readonly string[]): void {
    this.change(new Map([...this.sets].filter(([id]) => !ids.includes(id))));
  }

  private setsOf(replicas: readonly Replica[]): Map<string, string> {
    const record = this.job.link.history().services[this.goal.workload.name];
    return new Map(replicas.filter(isLive).map((replica) => [replica.id, setNameOf(replica, record)]));
  }

  private change(next: ReadonlyMap<string, string>): void {
    const size = (sets: ReadonlyMap<string, string>, name: string): number =>
      [...sets.values()].filter((set) => set === name).length;
    for (const name of new Set([...this.sets.values(), ...next.values()])) {
      const [before, after] = [size(this.sets, name), size(next, name)];
      if (before !== after) this.job.link.note(`scaled ${after > before ? "up" : "down"} ${name} to ${after}`);
    }
    this.sets = next;
  }
}

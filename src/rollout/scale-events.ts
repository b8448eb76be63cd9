import { isLive, type Replica, type ReplicaRef, setName, setNameOf } from "#model";
import type { RolloutContext } from "./seams.ts";

/** Counts a service's running replicas by replica set, and notes each change among its events. */
export class ScaleEvents {
  /** The set of each running replica, by ID. */
  private sets: ReadonlyMap<string, string>;

  constructor(
    private readonly context: RolloutContext,
    replicas: readonly Replica[],
  ) {
    this.sets = this.setsOf(replicas);
  }

  update(replicas: readonly Replica[]): void {
    this.change(this.setsOf(replicas));
  }

  started(replicas: readonly ReplicaRef[]): void {
    const name = setName(this.context.plan.service, this.context.goal.pinned);
    this.change(new Map([...this.sets, ...replicas.map(({ id }) => [id, name] as const)]));
  }

  stopped(replicas: readonly ReplicaRef[]): void {
    this.change(new Map([...this.sets].filter(([id]) => !replicas.some((replica) => replica.id === id))));
  }

  private setsOf(replicas: readonly Replica[]): Map<string, string> {
    const record = this.context.history.current().services[this.context.plan.service];
    return new Map(replicas.filter(isLive).map((replica) => [replica.id, setNameOf(replica, record)]));
  }

  private change(next: ReadonlyMap<string, string>): void {
    const size = (sets: ReadonlyMap<string, string>, name: string): number =>
      [...sets.values()].filter((set) => set === name).length;
    for (const name of new Set([...this.sets.values(), ...next.values()])) {
      const [from, to] = [size(this.sets, name), size(next, name)];
      const text = `scaled ${to > from ? "up" : "down"} ${name} to ${to}`;
      if (from !== to) this.context.history.addEvent({ text, scaled: { set: name, from, to } });
    }
    this.sets = next;
  }
}

import type { ServiceHistory } from "#model";
import { allDone } from "#util";
import type { Gate, ReplicaDriver } from "./seams.ts";

/** Events can be lost, so replicas of earlier batches are also checked in turn, this many at a time. */
const CHECKED_IN_TURN = 8;

/** A replica that has passed fails after all if it is in trouble before the rollout ends. */
export function healthGate(driver: ReplicaDriver): Gate {
  const lastChecked = new Map<string, number>();
  let round = 0;
  return async ({ at, passed, batch }) => {
    if (at === "stopping" || at === "ready") return { verdict: "go" };
    const inTurn = passed
      .filter((replica) => !batch.includes(replica))
      .sort((a, b) => (lastChecked.get(a.id) ?? 0) - (lastChecked.get(b.id) ?? 0))
      .slice(0, CHECKED_IN_TURN);
    const due = passed.filter(
      (replica) => at === "end" || batch.includes(replica) || inTurn.includes(replica) || driver.hasNewEvents(replica),
    );
    round++;
    for (const { id } of due) lastChecked.set(id, round);
    const troubles = await allDone(due.map((replica) => driver.check(replica)));
    const faults = due.flatMap((replica, index) =>
      troubles[index] ? { replica, reason: `${troubles[index]} after it was ready` } : [],
    );
    return faults.length > 0 ? { verdict: "abort", faults } : { verdict: "go" };
  };
}

/** `rollout pause` from another terminal takes effect between batches. */
export const pauseGate =
  (history: ServiceHistory): Gate =>
  async ({ at }) => ({ verdict: at === "between batches" && (await history.paused()) ? "hold" : "go" });

import { undoTarget } from "../history/revisions.ts";
import type { ServiceResult } from "../model/events.ts";
import { currentRevision, type ServiceRecord } from "../model/history.ts";
import { revisionOf } from "../model/identity.ts";
import { isLive, type Replica } from "../model/replica.ts";
import type { Session } from "./session.ts";

/** What the user can type after a rollout that did not complete. */
export function nextSteps(
  { flags }: Session,
  result: ServiceResult,
  record: ServiceRecord | undefined,
  replicas: readonly Replica[],
): string[] {
  const { service, state, failures } = result;
  const current = currentRevision(record);
  const manifest = current?.workload.manifest;
  const where = flags.projectName ? ` ${manifest ? "-n" : "-p"} ${flags.projectName}` : "";
  const mixed = replicas.some((replica) => isLive(replica) && revisionOf(replica, record) === current);
  const canUndo = record && !current?.workload.oneShot && current?.outcome !== "complete" && undoTarget(record);
  const kept = replicas.find(({ name }) => failures.some(({ replica }) => replica === name));
  const steps: (false | undefined | [string, string])[] = [
    kept && [
      kept.members ? `docker orchestrate logs ${kept.name}${where}` : `docker logs ${kept.name}`,
      "all that it wrote",
    ],
    state === "paused" && [`docker orchestrate rollout resume ${service}${where}`, "finish the rollout"],
    canUndo &&
      (mixed || !replicas.some(isLive)) && [
        `docker orchestrate rollout undo ${service}${where}`,
        `go back to revision ${canUndo.number}`,
      ],
    state !== "paused" && [
      `docker orchestrate ${manifest ? "apply -f FILE" : "deploy"}${where}`,
      state === "interrupted" ? "carry on" : "try again, once the cause is fixed",
    ],
  ];
  return steps.flatMap((step) => (step ? `${step[0]}  # ${step[1]}` : []));
}

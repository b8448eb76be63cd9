// Deleting a replica has its owner replace it, by the owner's own strategy.

import { converge } from "#converge/converge";
import { withRecord } from "#history/revisions";
import { POD } from "#kinds/all";
import { qualifiedName } from "#kinds/kind";
import type { Goal, ProjectPlan, Replica, Summary } from "#model";
import { isHeld, isLive, manifestOf, ofService, revisionOf } from "#model";
import type { LocalInputs, Session } from "#session";
import { loadLocalInputs, recordOf, servingRevision, storedGoal, unpausedRecordOf, withFollowers } from "#session";
import { refusal, unique } from "#util";

const CAUSE = "a pod was deleted";

function goalFor(session: Session, local: LocalInputs, pods: readonly Replica[], own: readonly Replica[]): Goal {
  const { service = "", name } = pods[0] ?? {};
  const { workload } = recordOf(session, service).revision;
  const owner = manifestOf(workload);
  if (owner && workload.oneShot)
    throw refusal(
      `Pod ${name} belongs to ${owner.kind} ${owner.metadata.name}, which replaces no pod.`,
      `\`docker orchestrate delete ${owner.kind.toLowerCase()} ${owner.metadata.name}\` removes both.`,
    );
  const record = unpausedRecordOf(session, service);
  if (session.target.swarm && own.some((replica) => isLive(replica) && !pods.includes(replica)))
    throw refusal(
      `On a Swarm the tasks of ${service} can only be replaced all together.`,
      `Use \`docker orchestrate rollout restart ${service}\`.`,
    );
  const forced = Object.fromEntries(pods.map(({ id }) => [id, CAUSE]));
  session.store.stage((history) => {
    const stored = history.services[service] ?? record;
    return withRecord(history, service, { ...stored, forced: { ...stored.forced, ...forced } });
  });
  // As in Kubernetes, deleting the pod that failed a rollout gives that rollout another try.
  const retries = pods.every(
    (pod) => revisionOf(pod, record)?.number === record.current || isHeld(workload, pod.number),
  );
  return storedGoal(record, (!retries && servingRevision(record, own)) || record.revision, local);
}

/** The loop brings a whole service to one revision, which may be more than was asked for. */
const bystanders = ({ services }: ProjectPlan, pods: readonly Replica[]): string[] =>
  services.flatMap(({ service, batches, causes }) => {
    const others = batches
      .flat()
      .flatMap(({ outgoing }) => (pods.some(({ id }) => id === outgoing?.id) ? [] : (outgoing?.name ?? [])));
    const why = causes.filter((cause) => cause !== CAUSE).join("; ");
    return others.length > 0 ? `Service ${service} would also replace ${others.join(", ")}${why && `: ${why}`}.` : [];
  });

/** `replicas` are all the project's, and `pods` some of those. */
export async function replacePods(
  session: Session,
  pods: readonly Replica[],
  replicas: readonly Replica[],
): Promise<Summary> {
  const services = unique(pods.map(({ service }) => service));
  const local = await loadLocalInputs(session, services);
  const goals = services.map((name) => goalFor(session, local, ofService(pods, name), ofService(replicas, name)));
  const { plan } = await session.target.assess({ goals, removals: {} }, session.store.history);
  const summary = await converge(session, {
    goals: await withFollowers(session, goals, local),
    removals: {},
    questions: bystanders(plan, pods),
    stamp: () => ({ cause: `delete pod ${pods.map(({ name }) => name).join(" ")}` }),
  });
  return { ...summary, objects: pods.map(({ name }) => ({ object: qualifiedName(POD, name), result: "deleted" })) };
}

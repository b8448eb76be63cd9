import type {
  CanaryPlan,
  JoinedNetwork,
  Labels,
  PrivateData,
  Replica,
  RolloutPlan,
  ServicePlan,
  ServiceRecord,
} from "#model";
import {
  analysisOf,
  anonymousPaths,
  currentRevision,
  declaredMounts,
  emptyPlan,
  gatewayFor,
  hasPods,
  isAnonymous,
  isCanary,
  isHeld,
  isLive,
  isPassive,
  isSentVolume,
  jobOf,
  LABEL,
  lastRun,
  podOf,
  privateData,
  revisionOf,
  runs,
  startsReplicas,
  traefikLabels,
} from "#model";
import { differingKeys, plural, refusal, unique } from "#util";
import { planAction } from "./action.ts";
import { planRollout, type ReplicaStatus } from "./batches.ts";
import { type GatewayFacts, pausesTooLate, planCanary } from "./canary.ts";
import { type Baseline, describeChange, replicaStatuses } from "./changes.ts";
import { type Namer, planRenames } from "./names.ts";
import { type Choice, choosePolicy, whyCrowded } from "./policy.ts";

export interface ServiceFacts extends Baseline {
  readonly replicas: readonly Replica[];
  /** The paths that its image declares as volumes. */
  readonly imageVolumes: readonly string[];
  /** `PGDATA` in the image that last ran. */
  readonly formerImageFolder?: string;
  /** Its image is still to be pulled, built or sent. */
  readonly awaiting?: "pull" | "build" | "send";
  /** Why it must take its configuration up again, which it can do while it runs. */
  readonly reload?: string;
  /** It is a proxy whose mounted configuration has changed. */
  readonly reconfigured?: boolean;
  /** Another service shares its container, and is replaced whenever that is. */
  readonly lent?: boolean;
  readonly gateway?: GatewayFacts;
  readonly nameOf: Namer;
  /** The user chose the names, so containers that Compose named are renamed too. */
  readonly customNames: boolean;
}

export const dataOf = ({ goal, imageVolumes }: Pick<ServiceFacts, "goal" | "imageVolumes">): PrivateData | undefined =>
  privateData(goal, imageVolumes);

/** The part of the plan for a service whose replicas the rollout loop runs, apart from what other services add. */
export function planService(facts: ServiceFacts): ServicePlan {
  const { goal, record, replicas } = facts;
  const { workload, count } = goal;
  const live = replicas.filter(isOrdinary);
  const statuses = replicaStatuses(replicas, facts);
  const intact = replicas.length === count && staleAmong(statuses).length === 0;
  const finishes = record?.finished || (replicas.length > 0 && replicas.every(({ finished }) => finished));
  const from = live.length;
  if (jobOf(workload)) return planJob(facts);
  if (hasPods(workload) && workload.fixedCount && goal.scaleOnly && count !== record?.count)
    throw refusal(`A ${workload.kind} cannot be scaled. Nothing was changed.`);
  const pruned = replicas.length === 0 && !goal.force && lastRun(record)?.pinned.hashes[0] === facts.identity.hashes[0];
  if (
    finishes &&
    (podOf(workload)?.finite ? intact || (pruned && record?.removed === undefined) : facts.lent && intact)
  )
    return { ...emptyPlan(workload.name, "skip"), from, to: count, notes: goal.notes ?? [] };
  if (workload.oneShot) {
    const plan = planAction(goal, record, {
      from,
      absent: replicas.length === 0 ? "first deploy" : undefined,
      stale: staleAmong(statuses),
    });
    const reuses = facts.lent && intact && replicas.every(({ state }) => state === "stopped");
    return plan.action === "run" ? { ...plan, reuses } : plan;
  }

  const joined = replicas.flatMap((replica) => replica.joined ?? []);
  const { policy, order, notes, crowded } = policyOf(facts, statuses, joined);
  const rollout = planRollout({
    replicas: statuses,
    count,
    policy,
    formerCount: record?.count,
    limit: goal.pauseAfter,
  });
  const canary = planCanary({ ...facts, crowded, statuses, allOld: live.every((one) => !runs(one, facts.identity)) });
  const absent = count > 0 && from === 0;
  const reruns = absent && finishes && intact;
  const whyAbsent = replicas.length > 0 ? "no container runs" : "first deploy";
  const plan = planAction(goal, record, {
    from,
    absent: reruns ? "it exits with status 0, and runs on every deploy" : absent ? whyAbsent : undefined,
    stale: count > 0 ? causesOf(statuses.filter((status) => status.live)) : [],
    unfinished: rollout.batches.flat().some(({ incoming, outgoing }) => typeof incoming === "object" && outgoing),
    miscounted: from !== count,
    reload: facts.reload,
    untidy: canary || isUntidy(facts, rollout) ? "an earlier run left something to check, remove or rename" : undefined,
    awaiting: facts.awaiting,
  });
  const replaces = plan.action === "update";
  return {
    ...plan,
    ...rollout,
    canary,
    order,
    policy,
    changed: plan.changed && !reruns,
    finishes: finishes || undefined,
    condition:
      replaces && mayOnlyLookChanged(facts)
        ? "skipped if only the version of Compose makes it look changed"
        : plan.condition,
    notes: [
      ...plan.notes,
      ...heldNotes(facts),
      ...(absent && goal.canaryShare !== undefined ? ["No other version runs, so it gets no canary."] : []),
      ...(startsReplicas(rollout)
        ? [
            ...(replaces ? [...notes, ...analysisNotes(facts, canary)] : []),
            ...volumeNotes(facts),
            ...networkNotes(joined),
          ]
        : []),
    ],
  };
}

/** History says that a Job has finished, since its pods may have been pruned. */
export const hasFinished = (record: ServiceRecord | undefined): boolean =>
  record?.state === "complete" && record.count > 0 && record.removed === undefined;

function planJob({ goal, record, identity, replicas }: ServiceFacts): ServicePlan {
  const last = currentRevision(record);
  const changed = last && !(last.pinned.hashes[0] === identity.hashes[0] && record?.count === goal.count);
  const from = replicas.filter(isLive).length;
  if (hasFinished(record) && !changed && !goal.force)
    return { ...emptyPlan(goal.workload.name, "skip"), causes: ["it has finished"], from, to: goal.count };
  const unfinished = record?.state === "failed" ? "its last run failed" : "its last run was not seen to finish";
  const cause = goal.force ?? (changed ? describeChange(last.workload, goal.workload) : unfinished);
  return planAction(goal, record, { from, absent: last ? undefined : "first run", stale: [cause] });
}

function heldNotes({ goal: { workload }, replicas, identity }: ServiceFacts): string[] {
  const held = replicas.filter((one) => isLive(one) && isHeld(workload, one.number) && !runs(one, identity));
  const why = workload.strategy.onDelete ? "until `delete pod`" : "below the partition";
  return held.length > 0
    ? [
        `An earlier version stays ${why}: ${held
          .map(({ name }) => name)
          .sort()
          .join(", ")}.`,
      ]
    : [];
}

/** What the pods below a partition run. */
export function heldRevisionOf({ goal, record, replicas }: ServiceFacts): number | undefined {
  if (!goal.workload.strategy.ordinals?.partition) return undefined;
  const first = replicas.find((one) => one.number === 1 && isLive(one));
  return (first && revisionOf(first, record)?.number) ?? record?.heldRevision ?? lastRun(record)?.number;
}

const isOrdinary = (replica: Replica): boolean => isLive(replica) && !isCanary(replica);

function policyOf(
  facts: ServiceFacts,
  statuses: readonly ReplicaStatus[],
  joined: readonly JoinedNetwork[],
): Choice & { readonly crowded?: string } {
  const { goal } = facts;
  const { workload, count, goesBack } = goal;
  const address = joined.map(({ ipv4, ipv6 }) => ipv4 ?? ipv6).find(Boolean);
  const policyFacts = { count, goesBack, address, data: dataOf(facts), conflictingLabel: conflictingLabel(facts) };
  const choice = choosePolicy(workload, policyFacts);
  const { verifyMs } = analysisOf(goal);
  const verifies = verifyMs && !isPassive(goal) && !gatewayFor(workload) && statuses.some(({ stale }) => stale);
  const policy = verifies ? { ...choice.policy, keepOld: true, verifyMs } : choice.policy;
  // Refuses a rollback_config that cannot work, before it is needed.
  if (policy.keepOld) choosePolicy(workload, policyFacts, "rollback");
  return { ...choice, policy, crowded: whyCrowded(workload, policyFacts) };
}

const staleAmong = (statuses: readonly ReplicaStatus[]): string[] =>
  unique(statuses.flatMap(({ stale }) => stale ?? []));

/** A canary's are told only if it alone is to go. */
function causesOf(statuses: readonly ReplicaStatus[]): string[] {
  const causes = staleAmong(statuses.filter(({ canary }) => !canary));
  return causes.length > 0 ? causes : staleAmong(statuses);
}

function analysisNotes({ goal, gateway }: ServiceFacts, canary: CanaryPlan | undefined): string[] {
  const { trial, retryOnOld } = analysisOf(goal);
  const notes = [
    gateway?.http && trial !== false && "Real requests judge each new replica before an old one goes.",
    retryOnOld &&
      (gateway?.http && gateway.retries
        ? "The old version answers a GET or HEAD that fails."
        : "No request is retried on the old version: that takes an HTTP gateway that a deploy has generated."),
    !gateway?.http &&
      canary?.steps.length &&
      "Its gateway carries TCP, so the share is of connections, and no response judges it.",
    pausesTooLate(goal) &&
      !canary?.steps.length &&
      `It has ${plural(goal.count, "replica")}, and so is replaced whole, with no pause.`,
  ];
  return notes.filter((note) => typeof note === "string");
}

function isUntidy(
  { goal, replicas, customNames, nameOf }: ServiceFacts,
  { batches, sweep, retire }: RolloutPlan,
): boolean {
  const live = replicas.filter(isOrdinary);
  const named = !podOf(goal.workload) && live.some(({ labels }) => customNames || labels[LABEL.hash]);
  return batches.length + sweep.length + retire.length > 0 || (named && planRenames(live, nameOf).length > 0);
}

/** Compose's hash differs from version to version, and a service that keeps data is not restarted for that. */
function mayOnlyLookChanged(facts: ServiceFacts): boolean {
  const { replicas, identity, record, goal } = facts;
  const vague = replicas.some(
    (one) => !identity.hashes.includes(one.hash) && revisionOf(one, record)?.workload.reconstructed,
  );
  return vague && goal.count > 0 && Boolean(dataOf(facts)) && !goal.pinned;
}

function conflictingLabel({ goal, replicas }: ServiceFacts): string | undefined {
  const wanted = traefikLabels(goal.workload.definition.labels);
  // Traefik merges containers' routers and services by name, and gives up on a name with two definitions.
  const owner = (key: string): string => key.split(".").slice(0, 4).join(".");
  const owners = (labels: object): string[] => Object.keys(labels).map(owner);
  const conflicts = (had: Labels): string[] =>
    differingKeys(had, wanted).filter((key) => [had, wanted].every((labels) => owners(labels).includes(owner(key))));
  return replicas.filter(isLive).flatMap(({ labels }) => conflicts(traefikLabels(labels)))[0];
}

function volumeNotes({ goal, replicas, imageVolumes, awaiting }: ServiceFacts): string[] {
  const { workload, formerVolumes = [], renewsVolumes } = goal;
  if (awaiting || podOf(workload) || workload.definition.volumes_from) return [];
  const carried = anonymousPaths(workload.definition, imageVolumes);
  const declared = declaredMounts(workload);
  const notes = replicas.flatMap(({ number, mounts }) =>
    mounts.flatMap((had) => {
      const { source, target } = had;
      const former = formerVolumes.find((one) => one.number === number && one.mount.target === target)?.mount;
      if (former && former.source !== source)
        return `${target} goes back to volume ${former.source}. What was written since stays in ${source}.`;
      const stays = declared.some((mount) => mount.source === source) || (carried.includes(target) && !renewsVolumes);
      const kept =
        had.type === "volume" &&
        !isSentVolume(had) &&
        (isAnonymous(had) || carried.includes(target) || declared.some((mount) => mount.target === target));
      return kept && !stays
        ? `What was at ${target} stays in volume ${source}, which new containers do not mount.`
        : [];
    }),
  );
  return unique(notes);
}

const networkNotes = (joined: readonly JoinedNetwork[]): string[] =>
  unique(joined.map(({ name }) => `It stays on network ${name}, which it was joined to by hand.`));

import type { Goal } from "#model/goal";
import type { ServiceRecord } from "#model/history";
import { revisionOf } from "#model/identity";
import { LABEL } from "#model/labels";
import { type Action, emptyPlan, type ServicePlan, startsReplicas } from "#model/plan";
import { isAnonymous, isLive, type JoinedNetwork, type Replica } from "#model/replica";
import { anonymousPaths, declaredMounts, type PrivateData, privateData } from "#model/storage";
import { traefikLabels } from "#model/traits";
import { podOf } from "#model/workload";
import { differingKeys, unique } from "#util/data";
import { planRollout } from "./batches.ts";
import { type Baseline, replicaStatuses } from "./changes.ts";
import { type Namer, planRenames } from "./names.ts";
import { choosePolicy } from "./policy.ts";

export interface ServiceFacts extends Baseline {
  readonly replicas: readonly Replica[];
  /** The paths that its image declares as volumes. */
  readonly imageVolumes: readonly string[];
  /** `PGDATA` in the image that last ran. */
  readonly formerImageFolder?: string;
  /** Its image is still to be pulled or built. */
  readonly awaiting?: "pull" | "build";
  /** Why it must take its configuration up again, which it can do while it runs. */
  readonly reload?: string;
  /** It is a proxy whose mounted configuration has changed. */
  readonly reconfigured?: boolean;
  /** Another service shares its container, and is replaced whenever that is. */
  readonly lent?: boolean;
  readonly nameOf: Namer;
  /** The user chose the names, so containers that Compose named are renamed too. */
  readonly customNames: boolean;
}

export const dataOf = ({ goal, imageVolumes }: Pick<ServiceFacts, "goal" | "imageVolumes">): PrivateData | undefined =>
  privateData(goal, imageVolumes);

export const OWED_HOOK = "its post-deploy command has yet to succeed";

export const owesHook = (goal: Goal, record: ServiceRecord | undefined): boolean =>
  Boolean(goal.hooks.postDeploy) && record?.state === "failed" && !goal.scaleOnly;

/** One service's part of the plan, but for its ties to the others. */
export function planService(facts: ServiceFacts): ServicePlan {
  const { goal, replicas } = facts;
  const { workload, count } = goal;
  const live = replicas.filter(isLive);
  const statuses = replicaStatuses(replicas, facts);
  const base = { ...emptyPlan(workload.name, "skip"), from: live.length, to: count, notes: goal.notes ?? [] };
  const intact = replicas.length === count && !statuses.some((replica) => replica.stale);
  const finishes = facts.record?.finished || (replicas.length > 0 && replicas.every(({ finished }) => finished));
  if (facts.lent && intact && finishes) return base;
  if (workload.oneShot) {
    const causes = unique(statuses.flatMap((replica) => replica.stale ?? []));
    const changed = count > 0 && (replicas.length === 0 || causes.length > 0);
    if (count === 0 || goal.scaleOnly || goal.follower) return base;
    return {
      ...base,
      action: "run",
      changed,
      reuses: facts.lent && intact && replicas.every(({ state }) => state === "stopped"),
      causes: replicas.length === 0 ? ["first run"] : causes,
    };
  }

  const joined = replicas.flatMap((replica) => replica.joined ?? []);
  const policyFacts = {
    count,
    data: dataOf(facts),
    conflictingLabel: conflictingLabel(facts),
    goesBack: goal.goesBack,
    address: joined.map(({ ipv4, ipv6 }) => ipv4 ?? ipv6).find(Boolean),
  };
  const { policy, order, notes } = choosePolicy(workload, policyFacts);
  if (policy.keepOld) choosePolicy(workload, policyFacts, "rollback");
  const rollout = planRollout({ replicas: statuses, count, policy, limit: goal.pauseAfter });
  const stale = unique(statuses.flatMap((replica) => (replica.live ? (replica.stale ?? []) : [])));
  const moves = rollout.batches.flat();
  const named =
    !podOf(workload) && live.filter((replica) => facts.customNames || replica.labels[LABEL.hash]).length > 0;
  const untidy =
    moves.length + rollout.sweep.length + rollout.retire.length > 0 ||
    (named && planRenames(live, facts.nameOf).length > 0);

  const reruns = finishes && intact && count > 0 && live.length === 0;

  const [action, causes] = ((): [Action, string[]] => {
    if (reruns) return ["create", ["it exits with status 0, and runs on every deploy"]];
    if (count > 0 && live.length === 0) return ["create", [replicas.length > 0 ? "no container runs" : "first deploy"]];
    if (count > 0 && stale.length > 0) return ["update", stale];
    if (moves.some((move) => move.incoming !== "new" && move.incoming && move.outgoing)) {
      return ["update", ["an earlier rollout did not finish"]];
    }
    if (live.length !== count) return ["scale", ["the replica count changed"]];
    if (facts.reload) return ["reload", [facts.reload]];
    if (owesHook(goal, facts.record) && !untidy) return ["tidy", [OWED_HOOK]];
    return untidy ? ["tidy", ["an earlier run left something to check, remove or rename"]] : ["skip", []];
  })();
  const replaces = action === "update" && startsReplicas(rollout);
  return {
    ...base,
    ...rollout,
    action,
    causes,
    changed: action !== "skip" && !reruns,
    finishes: finishes || undefined,
    condition: conditionOf(facts, action),
    order,
    policy,
    notes: [
      ...base.notes,
      ...(replaces ? notes : []),
      ...(startsReplicas(rollout) ? [...volumeNotes(facts), ...networkNotes(joined)] : []),
    ],
  };
}

function conditionOf(facts: ServiceFacts, action: Action): string | undefined {
  if (facts.goal.count === 0) return undefined;
  if (action !== "update") {
    return facts.awaiting && action !== "create" ? `replaced if the ${facts.awaiting} brings another image` : undefined;
  }
  const vague = facts.replicas.some(
    (replica) =>
      !facts.identity.hashes.includes(replica.hash) && revisionOf(replica, facts.record)?.workload.reconstructed,
  );
  return vague && dataOf(facts) && !facts.goal.pinned
    ? "skipped if only the version of Compose makes it look changed"
    : undefined;
}

function conflictingLabel({ goal, replicas }: ServiceFacts): string | undefined {
  const wanted = traefikLabels(goal.workload.definition.labels);
  // Traefik merges containers' routers and services by name, and gives up on a name with two definitions.
  const owner = (key: string): string => key.split(".").slice(0, 4).join(".");
  const owners = (labels: object): string[] => Object.keys(labels).map(owner);
  return replicas
    .filter(isLive)
    .map((replica) => traefikLabels(replica.labels))
    .flatMap((had) =>
      differingKeys(had, wanted).filter(
        (key) => owners(had).includes(owner(key)) && owners(wanted).includes(owner(key)),
      ),
    )[0];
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

import { differingKeys, unique } from "../model/data.ts";
import { currentRevision } from "../model/history.ts";
import { revisionOf } from "../model/identity.ts";
import { COMPOSE_LABEL, LABEL } from "../model/labels.ts";
import { type Action, emptyPlan, type ServicePlan, startsReplicas } from "../model/plan.ts";
import { podData } from "../model/pod.ts";
import { isAnonymous, isLive, type Mount, type Replica } from "../model/replica.ts";
import { anonymousPaths, gatewayFor, privateData, traefikLabels } from "../model/traits.ts";
import { judge, type Yardstick } from "./changes.ts";
import { type Namer, planRenames } from "./names.ts";
import { choosePolicy } from "./policy.ts";
import { planRollout } from "./rollout.ts";

export interface ServiceFacts extends Yardstick {
  readonly replicas: readonly Replica[];
  /** The paths that its image declares as volumes. */
  readonly imageVolumes: readonly string[];
  /** Its image is still to be pulled or built. */
  readonly awaiting?: "pull" | "build";
  /** It is a gateway whose running configuration is not the wanted one. */
  readonly outdatedGateway?: boolean;
  /** Another service shares its container, and is replaced whenever that is. */
  readonly lent?: boolean;
  readonly nameOf: Namer;
  /** The user chose the names, so containers that Compose named are renamed too. */
  readonly customNames: boolean;
}

export const dataOf = ({ goal, imageVolumes }: Pick<ServiceFacts, "goal" | "imageVolumes">): string | undefined =>
  goal.workload.pod
    ? podData(goal.workload.pod, goal.count)
    : privateData(goal.workload.definition, imageVolumes, goal.count);

/** One service's part of the plan, but for its ties to the others. */
export function planService(facts: ServiceFacts): ServicePlan {
  const { goal, replicas } = facts;
  const { workload, count } = goal;
  const live = replicas.filter(isLive);
  const standings = judge(replicas, facts);
  const base = { ...emptyPlan(workload.name, "skip"), from: live.length, to: count, notes: goal.notes ?? [] };
  const intact = replicas.length === count && !standings.some((replica) => replica.stale);
  if (facts.lent && intact && facts.record?.finished) return base;
  if (workload.oneShot) {
    const causes = unique(standings.flatMap((replica) => replica.stale ?? []));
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

  const circumstances = {
    count,
    data: dataOf(facts),
    conflictingLabel: conflictingLabel(facts),
    goesBack: goal.goesBack,
  };
  const { policy, order, notes } = choosePolicy(workload, circumstances);
  if (policy.keepOld) choosePolicy(workload, circumstances, "rollback");
  const rollout = planRollout({ replicas: standings, count, policy, limit: goal.pauseAfter });
  const stale = unique(standings.flatMap((replica) => (replica.live ? (replica.stale ?? []) : [])));
  const moves = rollout.batches.flat();
  const named = !workload.pod && live.filter((replica) => facts.customNames || replica.labels[LABEL.hash]).length > 0;
  const untidy =
    moves.length + rollout.sweep.length + rollout.retire.length > 0 ||
    (named && planRenames(live, facts.nameOf).length > 0);

  const [action, causes] = ((): [Action, string[]] => {
    if (count > 0 && live.length === 0) return ["create", [replicas.length > 0 ? "no container runs" : "first deploy"]];
    if (count > 0 && stale.length > 0) return ["update", stale];
    if (moves.some((move) => move.incoming !== "new" && move.incoming && move.outgoing)) {
      return ["update", ["an earlier rollout did not finish"]];
    }
    if (live.length !== count) return ["scale", ["the replica count changed"]];
    if (facts.outdatedGateway) return ["reload", ["its configuration changed"]];
    if (goal.hooks.postDeploy && facts.record?.state === "failed" && !goal.scaleOnly && !untidy)
      return ["tidy", ["its post-deploy command has yet to succeed"]];
    return untidy ? ["tidy", ["an earlier run left something to check, remove or rename"]] : ["skip", []];
  })();
  const replaces = action === "update" && startsReplicas(rollout);
  return {
    ...base,
    ...rollout,
    action,
    causes,
    changed: action !== "skip",
    condition: conditionOf(facts, action),
    order,
    policy,
    notes: [...base.notes, ...(replaces ? notes : []), ...(startsReplicas(rollout) ? volumeNotes(facts) : [])],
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
  if (awaiting || goal.workload.pod || goal.workload.definition.volumes_from) return [];
  const carried = anonymousPaths(goal.workload.definition, imageVolumes);
  return unique(
    replicas
      .flatMap((replica) => replica.mounts)
      .filter((mount) => isAnonymous(mount) && !carried.includes(mount.target))
      .map(
        (mount) => `What was at ${mount.target} stays in volume ${mount.source}, which new containers do not mount.`,
      ),
  );
}

/** What the service mounts, if it was last deployed from another folder. After `compose down` only history knows. */
function mountsFromElsewhere({ goal, replicas, record }: ServiceFacts): Mount[] {
  const { directory } = goal.origin;
  if (replicas.length > 0)
    return replicas
      .filter(({ labels }) => labels[COMPOSE_LABEL.directory] !== directory)
      .flatMap(({ mounts }) => mounts);
  const volumes =
    record?.origin.directory === directory ? [] : (currentRevision(record)?.workload.definition.volumes ?? []);
  return volumes.map(({ type, source = "", target, read_only }) => ({ type, source, target, writable: !read_only }));
}

/** Risks to a service's data that the user must accept. */
export function questionsFor(facts: ServiceFacts, plan: ServicePlan): string[] {
  const { goal, replicas } = facts;
  const { workload } = goal;
  if (!startsReplicas(plan) && plan.action !== "run") return [];
  const moved = mountsFromElsewhere(facts).flatMap((had) => {
    const wanted = workload.definition.volumes?.find((mount) => mount.target === had.target && mount.type === "bind");
    if (had.type !== "bind" || !had.writable || !wanted || wanted.source === had.source) return [];
    return `Service ${workload.name} keeps ${had.target} in ${had.source}. From this folder it would use ${wanted.source}, without that data.`;
  });
  const data = dataOf(facts);
  const last = replicas.length > 0 ? replicas : [currentRevision(facts.record)?.pinned ?? facts.identity];
  const downgrade = goal.goesBack && data && last.some(({ imageId }) => imageId !== facts.identity.imageId);
  return unique([
    ...(gatewayFor(workload) ? [] : moved),
    ...(downgrade
      ? [
          `Service ${workload.name} would go back to an older image of ${workload.image}, which may not read what the newer one wrote to ${data}.`,
        ]
      : []),
  ]);
}

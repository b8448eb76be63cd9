// What manifests need before a running container is touched: images, checks, the network and claims' volumes.

import { createNetwork, findImage, SUBPATH_API } from "#docker";
import { readObjects } from "#history/objects";
import { networkRecords } from "#history/record-store";
import type {
  Assessment,
  DesiredState,
  Goal,
  History,
  Pinned,
  Pod,
  PodContainer,
  ResourceStep,
  ServiceDefinition,
  Workload,
} from "#model";
import { bySlot, COMPOSE_LABEL, mainOf, manifestOf, needsSandbox, podOf, volumePaths } from "#model";
import { admissionNetworks, isAdmissionNetwork, servicesBehind } from "#plan/admission";
import type { Bindings } from "#plan/data/binding";
import type { ServiceFacts } from "#plan/service";
import { mergedResources } from "#sources/compose/hash";
import { type ImageTask, imageTask, registryDigest } from "#sources/compose/images";
import { missingObjects, secretTexts } from "#sources/kubernetes/values";
import type { Host } from "#targets/shared/target";
import { omit, refusal } from "#util";
import { startingGoals } from "../plan.ts";
import { reportsExecProbes } from "./exec-probes.ts";
import { createClaimVolume } from "./storage/claims.ts";
import { templateFrom } from "./template.ts";

type ImagePin = Pick<Pinned, "imageId" | "imageDigest">;

export const pinOf = (pinned: Pinned | undefined, pod: Pod, container: PodContainer): ImagePin | undefined =>
  container === mainOf(pod) ? pinned : pinned?.others?.[container.name];

/** The pulls for each container of each pod. What has no replicas needs them too, to have a revision. */
export async function podImageTasks(
  { engine, project }: Host,
  goals: readonly Goal[],
  desired: DesiredState,
  history: History,
): Promise<ImageTask[]> {
  const picked = (workload: Workload): boolean =>
    goals.some((other) => servicesBehind(other.workload).includes(workload.name)) ||
    admissionNetworks(project, workload, history).length > 0;
  const taskFor = async (goal: Goal, definition: ServiceDefinition, pinned?: Pinned): Promise<ImageTask[]> => {
    const image = definition.image ?? "";
    const alone = { ...goal, count: 1, pinned, workload: { ...goal.workload, image, definition } };
    return [imageTask(alone, await findImage(engine, pinned?.imageId ?? image), desired, engine.now()) ?? []].flat();
  };
  const tasks = goals.flatMap((goal) => {
    const { pinned, workload } = goal;
    const pod = podOf(workload);
    if (pinned && goal.count === 0) return [];
    if (!pod) return manifestOf(workload) && goal.count === 0 ? [taskFor(goal, workload.definition)] : [];
    return [
      ...pod.containers.map((container) =>
        taskFor(goal, container.definition, pinned && { ...pinned, ...pinOf(pinned, pod, container) }),
      ),
      ...(needsSandbox(pod) || reportsExecProbes(pod, picked(workload))
        ? [taskFor(goal, { image: pod.toolsImage })]
        : []),
    ];
  });
  return (await Promise.all(tasks)).flat();
}

/** Resolves with the steps that it has done. `image` is any that the engine has. */
export async function prepareManifests(
  host: Host,
  desired: DesiredState,
  { goals: all, plan, bindings }: Assessment & { readonly bindings: Bindings },
  image: string,
): Promise<ResourceStep[]> {
  const { engine, project } = host;
  const goals = all.filter(({ workload }) => manifestOf(workload));
  if (goals.length === 0) return [];
  await checkPods(host, desired, startingGoals(goals, plan));
  const { networks, volumes } = mergedResources(goals.flatMap(bySlot).map(({ workload }) => workload));
  const done: ResourceStep[] = [];
  for (const step of plan.resources.filter(({ action }) => action === "create")) {
    const [key] =
      Object.entries(step.kind === "network" ? networks : volumes).find(([, { name }]) => name === step.name) ?? [];
    if (!key || isAdmissionNetwork(project, step.name)) continue;
    const Labels = { [COMPOSE_LABEL.project]: project, [`com.docker.compose.${step.kind}`]: key };
    if (step.kind === "volume")
      await createClaimVolume(host, { Name: step.name, Labels }, bindings.get(step.name), image);
    else await createNetwork(engine, { Name: step.name, Labels });
    done.push(step);
  }
  return done;
}

async function checkPods(host: Host, desired: DesiredState, goals: readonly Goal[]): Promise<void> {
  const { engine, project, emit } = host;
  const objects = desired.objects ?? (await readObjects(networkRecords(engine, project)));
  emit({ type: "mask", values: secretTexts(objects) });
  for (const { workload, pinned } of goals) {
    const pod = podOf(workload);
    if (!pod) continue;
    const owner = `${workload.kind} ${manifestOf(workload)?.metadata.name}`;
    const [missing] = missingObjects(pod, objects);
    if (missing) throw refusal(`${owner} needs ${missing.text}. Nothing was changed.`);
    for (const container of pod.containers) {
      const where = `Container ${container.name} of ${owner}`;
      const hasSubPath = container.mounts.some(
        ({ subPath, volume }) => subPath && pod.volumes[volume]?.kind !== "host",
      );
      if (hasSubPath && engine.api < SUBPATH_API)
        throw refusal(`${where} has a subPath, which needs Docker Engine 26 or later.`);
      const image = await findImage(engine, pinOf(pinned, pod, container)?.imageId ?? container.definition.image);
      for (const path of volumePaths(image?.Config)) refuseHiddenClaim(where, pod, container, path);
      if (!container.nonRoot || /^\d/.test(String(container.definition.user))) continue;
      // A name could stand for user 0.
      if (!/^0*[1-9]\d*(:|$)/.test(image?.Config?.User ?? ""))
        throw refusal(
          `${where} has runAsNonRoot, but its image does not name a user other than root by number.`,
          "Set runAsUser.",
        );
    }
  }
}

/** An image's `VOLUME` below a claim would take what is written there, and each new pod would start without it. */
function refuseHiddenClaim(where: string, pod: Pod, { mounts }: PodContainer, declared: string): void {
  const folder = (path: string): string => path.replace(/\/*$/, "/");
  const [nearest] = mounts
    .filter(({ target }) => folder(declared).startsWith(folder(target)))
    .sort((a, b) => b.target.length - a.target.length);
  if (!nearest || nearest.readOnly || folder(nearest.target) === folder(declared)) return;
  if (!["claim", "host"].includes(pod.volumes[nearest.volume]?.kind ?? "")) return;
  throw refusal(
    `${where} mounts ${nearest.volume} at ${nearest.target}, but its image has a volume of its own at ${declared}, whose data would be lost with each pod.`,
    `Mount ${nearest.volume} at ${declared}, with a subPath if need be. If that data may be lost, mount an emptyDir there.`,
  );
}

export async function pinManifests(
  { engine, project }: Host,
  services: readonly ServiceFacts[],
): Promise<Map<string, Pinned>> {
  const pin = async (reference: string): Promise<ImagePin> => {
    const image = await findImage(engine, reference);
    if (!image) throw refusal(`The engine still lacks the image ${reference}. Nothing was changed.`);
    return { imageId: image.Id, imageDigest: registryDigest(image, reference) };
  };
  const pins = new Map<string, Pinned>();
  for (const { goal, identity } of services.filter(({ goal }) => manifestOf(goal.workload))) {
    const { name, image, definition } = goal.workload;
    const pod = podOf(goal.workload);
    const others: Record<string, ImagePin> = {};
    for (const container of pod?.containers ?? []) others[container.name] = await pin(container.definition.image);
    const labels = { ...definition.labels, [COMPOSE_LABEL.service]: name, [COMPOSE_LABEL.oneOff]: "False" };
    const template = templateFrom(project, { ...definition, labels });
    pins.set(name, { ...identity, ...(await pin(image)), others: pod && omit(others, mainOf(pod).name), template });
  }
  return pins;
}

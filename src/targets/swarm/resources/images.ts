// Which image the nodes run. The manager has it first, since its digest, volumes and health check shape the service.

import { findImage, isInRegistryNow, runDocker } from "#docker";
import type { DesiredState, Goal, History, Image, ImageFacts, Pinned, Workload } from "#model";
import { currentRevision, hasCheck, repositoryOf, SWARM_LABEL, sameImage, swarmTemplate, volumePaths } from "#model";
import { fetchImages, type ImageTask, identityOf, imageTask } from "#sources/compose/images";
import type { Host } from "#targets/shared/target";
import { refusal, unique } from "#util";
import { sealOf } from "../tasks.ts";
import { registryHeaders, registryOf } from "./credentials.ts";

export interface ImageChoice {
  readonly facts: ImageFacts;
  readonly task?: ImageTask;
}

export interface AssessContext {
  readonly desired: DesiredState;
  readonly history: History;
  /** The Swarm has one node. */
  readonly singleNode: boolean;
}

export const isInRegistry = ({ reference }: ImageFacts): boolean => reference.includes("@");

/** With one node nothing needs a registry, so a name that is only Docker Hub's by default is not pushed there. */
const isPushed = (image: string, singleNode: boolean): boolean =>
  registryOf(image) !== undefined || (!singleNode && image.includes("/"));

/** The containerd image store gives a digest to images that were never pushed, so the registry is asked. */
async function digestOf(cluster: Host, name: string, image: Image, known?: ImageFacts): Promise<string | undefined> {
  const digests = (image.RepoDigests ?? [])
    .filter((other) => registryOf(other) === registryOf(name) && repositoryOf(other) === repositoryOf(name))
    .map((other) => other.replace(/.*@/, ""));
  if (name.includes("@")) return name.replace(/.*@/, "");
  if (known && digests.includes(known.id) && isInRegistry(known)) return known.id;
  const [digest] = digests;
  if (digest !== image.Id) return digest;
  return (await registryHas(cluster, `${name}@${digest}`)) ? digest : undefined;
}

const registryHas = async (cluster: Host, reference: string): Promise<boolean> =>
  isInRegistryNow(cluster.engine, reference, await registryHeaders(cluster, reference));

export async function chooseImage(cluster: Host, goal: Goal, context: AssessContext): Promise<ImageChoice> {
  const { desired, history, singleNode } = context;
  const { name: service, image: name, definition } = goal.workload;
  const current = currentRevision(history.services[service]);
  const known =
    current?.workload.image === name && !current.workload.reconstructed
      ? swarmTemplate(current.pinned).image
      : undefined;
  const image = await findImage(cluster.engine, name);
  // Another manager pulled it. This one must not take that for a reason to follow a tag that has moved since.
  const lazy = /^(missing|if_not_present|never)$/.test(desired.pull ?? definition.pull_policy ?? "missing");
  if (!image && known && isInRegistry(known) && lazy && !(desired.rebuild && definition.build)) return { facts: known };

  let task = imageTask({ ...goal, count: 1 }, image, desired, cluster.engine.now());
  if (task?.action === "build" && isPushed(name, singleNode))
    task = { ...task, cause: `${task.cause}; it is then pushed` };
  else if (task?.action === "build" && !singleNode) {
    throw refusal(
      `Service ${service}: build would leave image ${name} on this node, where the others cannot get it. Nothing was changed.`,
      "Set image to a name in a registry that every node reaches, such as registry.example.com/app.",
    );
  }
  if (!image && desired.fetched) throw refusal(`Service ${service}: the manager still lacks the image ${name}.`);
  if (!image) return { task, facts: { reference: name, id: "", volumes: known?.volumes ?? [], hasCheck: false } };
  // A build that changed nothing has another ID all the same, for its attestation.
  const previous =
    known && known.id !== image.Id && definition.build ? await findImage(cluster.engine, known.id) : undefined;
  const { platform } = definition;
  const unchanged = previous && sameImage(identityOf(previous, platform), identityOf(image, platform));
  if (known && unchanged && (singleNode || isInRegistry(known))) return { task, facts: known };
  const digest = await digestOf(cluster, name, image, known);
  if (!digest && !task && !singleNode && known?.id !== image.Id && (await registryHas(cluster, name))) {
    throw refusal(
      `Service ${service}: image ${name} on this manager was never pushed, and the nodes would pull the registry's instead. Nothing was changed.`,
      `Run \`docker push ${name}\`, or take the registry's with --pull always.`,
    );
  }
  const facts = {
    reference: digest ? `${name.replace(/@.*/, "")}@${digest}` : singleNode ? image.Id : name,
    id: digest ?? image.Id,
    volumes: volumePaths(image.Config).sort(),
    hasCheck: hasCheck(image.Config?.Healthcheck),
  };
  return { task, facts: known?.id === facts.id && !digest ? known : facts };
}

/** A stored revision whose image is in no registry, and whose tag has moved since, asks for the image by ID. */
export async function withOwnImage({ engine }: Host, workload: Workload, pinned: Pinned): Promise<Pinned> {
  const { spec, image } = swarmTemplate(pinned);
  if (isInRegistry(image) || workload.reconstructed) return pinned;
  if ((await findImage(engine, image.reference))?.Id === image.id) return pinned;
  if (!(await findImage(engine, image.id))) {
    throw refusal(
      `The image that service ${workload.name} needs (${workload.image}, ${image.id.slice(7, 19)}) is not on this manager, and no registry is known to have it. Nothing was changed.`,
      "Load or build that image again, or choose another revision.",
    );
  }
  const container = { ...spec.TaskTemplate.ContainerSpec, Image: image.id };
  const ContainerSpec = { ...container, Labels: { ...container.Labels, [SWARM_LABEL.seal]: sealOf(container) } };
  return { ...pinned, template: { image, spec: { ...spec, TaskTemplate: { ...spec.TaskTemplate, ContainerSpec } } } };
}

/** Pulls and builds, and pushes what was built. */
export async function provideImages(
  cluster: Host,
  tasks: readonly ImageTask[],
  { desired, singleNode }: Pick<AssessContext, "desired" | "singleNode">,
): Promise<void> {
  const build = async (services: readonly string[]): Promise<void> => {
    await desired.build?.(services);
    const built = desired.goals.filter(({ workload }) => services.includes(workload.name));
    const images = unique(built.map(({ workload }) => workload.image));
    for (const image of images.filter((name) => isPushed(name, singleNode))) {
      cluster.emit({ type: "progress", text: `pushing ${image}` });
      const { ok, stderr } = await runDocker(cluster.cli, ["push", "--quiet", "--", image], { signal: cluster.signal });
      if (ok) continue;
      throw refusal(`Image ${image} could not be pushed, so the nodes cannot get it. Nothing was changed.\n${stderr}`);
    }
  };
  await fetchImages(cluster, tasks, { ...desired, build: desired.build && build });
}

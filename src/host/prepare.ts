// Everything that can be done, and can fail, before a running container is touched.

import { mergedResources } from "../compose/hash.ts";
import { fetchImages, registryDigest } from "../compose/images.ts";
import { unique } from "../model/data.ts";
import { refusal } from "../model/errors.ts";
import type { Goal, Wish } from "../model/goal.ts";
import type { History } from "../model/history.ts";
import { revisionOf } from "../model/identity.ts";
import { sameImage } from "../model/images.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import type { ProjectPlan } from "../model/plan.ts";
import { isLive } from "../model/replica.ts";
import { gatewayFor } from "../model/traits.ts";
import type { Pinned } from "../model/workload.ts";
import { dataOf, type ServiceFacts } from "../plan/service.ts";
import { assess, type HostAssessment, type HostFacts } from "./assess.ts";
import { containerFiles } from "./copied-files.ts";
import type { Host } from "./host.ts";
import { mouldTemplates, removeScaffolding } from "./mould.ts";
import { checkProxy } from "./proxy-files.ts";
import { createResources } from "./resources.ts";
import { keepUnchangedImages } from "./running-images.ts";
import { equivalent, templateIn } from "./template.ts";

export async function prepare(
  host: Host,
  wish: Wish,
  history: History,
  first: HostAssessment,
): Promise<HostAssessment> {
  await removeScaffolding(host, first.scaffolding);
  await fetchImages(host, first.tasks, wish);
  let fetched = first.tasks.length > 0 ? await assess(host, wish, history, true) : first;
  if (await keepUnchangedImages(host, fetched.facts)) fetched = await assess(host, wish, history, true);
  const { facts, images, plan } = fetched;
  const absent = facts.find(({ goal }) => goal.count > 0 && !goal.follower && !images.get(goal.workload.name))?.goal
    .workload;
  if (absent)
    throw refusal(`Service ${absent.name}: the engine still lacks the image ${absent.image}. Nothing was changed.`);

  const anyImage = [...images.values()].find(Boolean)?.Id;
  const missing = plan.resources.filter((step) => step.action === "create");
  const manifests = facts.some(({ goal }) => goal.workload.manifest) ? await import("./pod-prepare.ts") : undefined;
  const made = (await manifests?.prepareManifests(host, fetched, wish)) ?? [];
  const rest = missing.filter((step) => !made.includes(step));
  if (anyImage) await createResources(host, mergedResources(facts.map(({ goal }) => goal.workload)), rest, anyImage);
  if (!checksProxiesLate(plan)) for (const service of facts) await checkReconfigured(host, service);
  for (const { goal, replicas } of facts.filter(
    ({ goal }) =>
      gatewayFor(goal.workload) &&
      plan.services.some((step) => step.action === "reload" && step.service === goal.workload.name),
  )) {
    const { checkGateway } = await import("../gateway/reload.ts");
    for (const { id } of replicas.filter(isLive)) await checkGateway(host.engine, id, containerFiles(goal));
  }

  const unpinned = facts.filter(({ goal }) => !goal.pinned && images.get(goal.workload.name));
  const templates = await mouldTemplates(
    host,
    unpinned.flatMap(({ goal }) => (goal.workload.manifest ? [] : goal)),
  );
  const pins = await manifests?.pinManifests(host, unpinned);
  let differs = false;
  const goals = facts.map((service): Goal => {
    const { goal, identity } = service;
    const { name, image: reference } = goal.workload;
    const [template, image] = [templates.get(name), images.get(name)];
    if (pins?.has(name)) return { ...goal, pinned: pins.get(name) };
    if (!template || !image) return goal;
    // No registry has what was built just now, whatever digest the store gives it.
    const built = first.tasks.some((task) => task.action === "build" && task.name === reference);
    const imageDigest = built ? undefined : registryDigest(image, reference);
    const pinned = { ...identity, imageId: image.Id, imageDigest, template };
    const same = sameAsRunning(service, pinned);
    differs ||= same !== undefined;
    return { ...goal, pinned: same ?? pinned };
  });
  const final = differs ? await assess(host, { ...wish, goals }, history, true) : fetched;
  const done = first.plan.resources.filter((step) => step.kind === "image");
  const services = final.plan.services.map((step) => ({ ...step, condition: undefined }));
  return { ...final, goals, plan: { ...final.plan, services, resources: unique([...done, ...plan.resources]) } };
}

/** A proxy's configuration cannot be checked before the new services that it may name are there. */
export const checksProxiesLate = ({ services }: ProjectPlan): boolean =>
  services.some(({ action, changed }) => action === "create" && changed);

export async function checkReconfigured(host: Host, { goal, replicas, files }: HostFacts): Promise<void> {
  const replica = replicas.find(isLive);
  if (files?.proxy && replica) await checkProxy(host, files.proxy, replica, goal);
}

/** A service that keeps data is not restarted when only Compose's version, or an image's metadata, differs. */
function sameAsRunning(service: ServiceFacts, wanted: Pinned): Pinned | undefined {
  const running = service.replicas.filter(isLive).map((replica) => revisionOf(replica, service.record)?.pinned);
  const [had] = running;
  if (!had || running.some((other) => other !== had) || !dataOf(service)) return undefined;
  const version = (pinned: Pinned): string | undefined => templateIn(pinned).Config.Labels[COMPOSE_LABEL.version];
  const excused = had.hashes.some((hash) => wanted.hashes.includes(hash))
    ? !sameImage(had, wanted)
    : version(had) !== version(wanted);
  if (!excused || !equivalent(templateIn(had), templateIn(wanted))) return undefined;
  return { ...had, hashes: unique([...had.hashes, ...wanted.hashes]), files: wanted.files };
}

// Everything that can be done, and can fail, before a running container is touched.

import type { DesiredState, Goal, History, Pinned, ProjectPlan, ServicePlan } from "#model";
import {
  COMPOSE_LABEL,
  containerTemplate,
  deploysVersion,
  gatewayFor,
  isLive,
  manifestOf,
  revisionOf,
  sameImage,
  startsReplicas,
  stepOf,
} from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import { dataOf, type ServiceFacts } from "#plan/service";
import { mergedResources } from "#sources/compose/hash";
import { registryDigest } from "#sources/compose/images";
import type { Host } from "#targets/shared/target";
import { createGatewayNetwork } from "#traffic/gateway/network";
import { checkGateway } from "#traffic/gateway/reload";
import { refusal, unique } from "#util";
import { assessHost, type HostAssessment, type HostFacts } from "./assess.ts";
import { containerFiles } from "./containers/copied-files.ts";
import { checkNewGateway } from "./containers/gateway-check.ts";
import { equivalent } from "./containers/template.ts";
import { makeTemplates, removeTemporary } from "./containers/template-container.ts";
import { pinManifests, prepareManifests } from "./pods/prepare.ts";
import { checkProxy } from "./resources/file-changes.ts";
import { createResources } from "./resources/networks-and-volumes.ts";
import { keepUnchangedImages } from "./resources/running-images.ts";
import { sendFiles } from "./sending/files.ts";
import { refuseMissingPaths, writtenPaths } from "./sending/host-paths.ts";
import { provideImages } from "./sending/images.ts";

export async function prepareHost(
  host: Host,
  desired: DesiredState,
  history: History,
  first: HostAssessment,
): Promise<HostAssessment> {
  const due = first.facts.filter(({ goal, task }) => task || startsContainers(stepOf(first.plan, goal.workload.name)));
  await refuseMissingPaths(
    host,
    due.map(({ goal }) => goal),
    writtenPaths(first.goals, history),
  );
  await removeTemporary(host, first.temporary);
  await provideImages(host, first.tasks, desired);
  const fetched = { ...desired, fetched: true };
  let assessment = first.tasks.length > 0 ? await assessHost(host, fetched, history) : first;
  if (await keepUnchangedImages(host, assessment.facts)) assessment = await assessHost(host, fetched, history);
  const { facts, images, plan } = assessment;
  const lacksImage = ({ goal }: HostFacts): boolean =>
    goal.count > 0 && !goal.follower && !images.get(goal.workload.name);
  const absent = facts.find(lacksImage)?.goal.workload;
  if (absent)
    throw refusal(`Service ${absent.name}: the engine still lacks the image ${absent.image}. Nothing was changed.`);

  const anyImage = [...images.values()].find(Boolean)?.Id;
  if (anyImage) await sendFiles(host, assessment.fileTasks, anyImage);
  const missing = plan.resources.filter((step) => step.action === "create");
  const gateways = missing.filter(({ kind, name }) => kind === "network" && isAdmissionNetwork(host.project, name));
  for (const { name } of gateways) await createGatewayNetwork(host.engine, host.project, name);
  const made = [...gateways, ...(await prepareManifests(host, desired, assessment, anyImage ?? ""))];
  const rest = missing.filter((step) => !made.includes(step));
  if (anyImage) await createResources(host, mergedResources(facts.map(({ goal }) => goal.workload)), rest, anyImage);
  if (!checksProxiesLate(plan)) for (const service of facts) await checkProxy(host, service, service.files?.proxy);
  for (const { goal, replicas } of facts) {
    if (!gatewayFor(goal.workload) || stepOf(plan, goal.workload.name)?.action !== "reload") continue;
    for (const { id } of replicas.filter(isLive)) await checkGateway(host.engine, id, containerFiles(goal));
  }

  const unpinned = facts.filter(({ goal }) => !goal.pinned && images.get(goal.workload.name));
  const fromCompose = unpinned.map(({ goal }) => goal).filter(({ workload }) => !manifestOf(workload));
  const templates = await makeTemplates(host, fromCompose);
  const pins = await pinManifests(host, unpinned);
  let reassess = false;
  const goals = facts.map((service): Goal => {
    const { goal, identity } = service;
    const { name, image: reference } = goal.workload;
    const [template, image] = [templates.get(name), images.get(name)];
    if (pins.has(name)) return { ...goal, pinned: pins.get(name) };
    if (!template || !image) return goal;
    // No registry has what was built or sent just now, whatever digest the store gives it.
    const built = first.tasks.some((task) => ["build", "send"].includes(task.action) && task.name === reference);
    const imageDigest = built ? undefined : registryDigest(image, reference);
    const pinned = { ...identity, imageId: image.Id, imageDigest, template };
    const same = sameAsRunning(service, pinned);
    reassess ||= same !== undefined;
    return { ...goal, pinned: same ?? pinned };
  });
  for (const { pinned, ...goal } of goals) {
    const step = stepOf(plan, goal.workload.name);
    const displaces = step?.action === "update" || Boolean(step?.evicts.length);
    if (pinned && displaces && gatewayFor(goal.workload) && !manifestOf(goal.workload))
      await checkNewGateway(host, { ...goal, pinned });
  }
  const final = reassess ? await assessHost(host, { ...fetched, goals }, history) : assessment;
  const done = first.plan.resources.filter((step) => step.kind === "image");
  const services = final.plan.services.map((step) => ({ ...step, condition: undefined }));
  return { ...final, goals, plan: { ...final.plan, services, resources: unique([...done, ...plan.resources]) } };
}

const startsContainers = (step: ServicePlan | undefined): boolean =>
  step !== undefined && (deploysVersion(step.action) || startsReplicas(step));

/** A proxy's configuration cannot be checked before the new services that it may name are there. */
export const checksProxiesLate = ({ services }: ProjectPlan): boolean =>
  services.some(({ action, changed }) => action === "create" && changed);

/** A service that keeps data is not restarted when only Compose's version, or an image's metadata, differs. */
function sameAsRunning(service: ServiceFacts, wanted: Pinned): Pinned | undefined {
  const running = service.replicas.filter(isLive).map((replica) => revisionOf(replica, service.record)?.pinned);
  const [had] = running;
  if (!had || running.some((other) => other !== had) || !dataOf(service)) return undefined;
  const version = (pinned: Pinned): string | undefined =>
    containerTemplate(pinned).Config.Labels[COMPOSE_LABEL.version];
  const onlyMetadata = had.hashes.some((hash) => wanted.hashes.includes(hash))
    ? !sameImage(had, wanted)
    : version(had) !== version(wanted);
  if (!onlyMetadata || !equivalent(containerTemplate(had), containerTemplate(wanted))) return undefined;
  return { ...had, hashes: unique([...had.hashes, ...wanted.hashes]), files: wanted.files };
}

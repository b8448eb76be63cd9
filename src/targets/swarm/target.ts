import { boundPorts, exec, inspectContainer, listContainers, listServices, removeUnusedNetworks } from "#docker";
import { heldImages, holdImages, holdOnly, pinsOf } from "#history/images";
import { currentRevision, type Goal, STACK_LABEL, stackLabel, stepOf, swarmTemplate } from "#model";
import type { Host, Proposal, Target } from "#targets/shared/target";
import { siteOfGoal, swarmRefusal } from "#traffic/edge/plan";
import { allDone, refusal } from "#util";
import { adoptionOf } from "./adopt.ts";
import { assessSwarm, type SwarmAssessment } from "./assess.ts";
import { type Observed, observeAll } from "./cluster.ts";
import { createObject, objectsUsedBy, removeObjects } from "./resources/files.ts";
import { provideImages } from "./resources/images.ts";
import { createOverlay } from "./resources/networks.ts";
import { prefetchImage } from "./resources/prefetch.ts";
import { createHostPaths } from "./resources/volumes.ts";
import { runSwarmStep } from "./run-step.ts";
import { detailsOf, tasksAsReplicas } from "./tasks.ts";
import { refuseInexpressible, refuseObject } from "./translate/manifests.ts";
import { refuseBoundPorts } from "./translate/refusals.ts";
import { removeService } from "./update/submit.ts";

/** The IDs of the images that are built here, or are in no registry. Any other can be pulled again. */
const localImages = (releases: readonly Pick<Goal, "workload" | "pinned">[]): string[] =>
  releases.flatMap(({ workload, pinned }) =>
    pinned?.imageId.startsWith("sha256:") && (workload.definition.build || !pinned.imageDigest) ? pinned.imageId : [],
  );

const READ_LIMIT_MS = 5000;

/** Runs a project as the services of a stack. */
export function swarmTarget(cluster: Host): Target {
  const { engine, project, emit } = cluster;
  /** What the last listing of replicas came from. */
  let seen: readonly Observed[] = [];
  return {
    async replicas() {
      seen = await observeAll(cluster);
      return seen.flatMap(tasksAsReplicas);
    },
    async details({ id, service }) {
      const observed = seen.find(({ name }) => name === service);
      const task = observed?.tasks.find(({ ID }) => ID === id);
      return observed && task ? detailsOf(observed, task) : { restarts: 0, variables: [] };
    },
    async localContainers() {
      // An engine reaches no container on another node.
      const containers = await listContainers(engine, stackLabel(project));
      return (id) => containers.find(({ Labels }) => Labels[STACK_LABEL.task] === id)?.Id;
    },
    async logSource(id) {
      const task = seen.flatMap(({ tasks }) => tasks).find(({ ID }) => ID === id);
      const container = task?.Status.ContainerStatus?.ContainerID;
      return container ? ((await inspectContainer(engine, container)) ?? task) : undefined;
    },
    async readSecret(id, path) {
      // Secrets are mounted for the container's processes alone, where the engine cannot copy them from.
      const { status, output } = await exec(engine, id, ["cat", path], { signal: AbortSignal.timeout(READ_LIMIT_MS) });
      return status === 0 ? output : "";
    },
    async publishedPorts() {
      const ports = (await listServices(engine)).flatMap(({ Spec }) => Spec.EndpointSpec?.Ports ?? []);
      return [...ports.flatMap(({ PublishedPort }) => PublishedPort ?? []), ...(await boundPorts(engine))];
    },
    adopt: async (hints, history) =>
      (await observeAll(cluster))
        .filter(({ name }) => Object.hasOwn(hints, name))
        .flatMap((observed) => adoptionOf(observed, hints[observed.name], history) ?? []),
    async holdImages(hints, { services }) {
      const ids = localImages(Object.keys(hints).flatMap((service) => currentRevision(services[service]) ?? []));
      if (ids.length > 0) await holdImages(cluster, ids, await heldImages(cluster));
      return {};
    },
    async adapt(desired) {
      for (const goal of desired.goals) {
        const site = siteOfGoal(project, goal);
        if (site) throw swarmRefusal(site.service);
      }
      return desired;
    },
    assess: async (desired, history) => propose(cluster, await assessSwarm(cluster, desired, history)),
    async end(history) {
      const kept = pinsOf(history).flatMap((pinned) => objectsUsedBy(swarmTemplate(pinned).spec));
      const revisions = Object.values(history?.services ?? {}).flatMap((record) => record.revisions);
      await removeObjects(cluster, new Set(kept));
      await holdOnly(cluster, localImages(revisions));
    },
    async dismantle() {
      // One that was scaled to 0 has no replica, and so was in no plan.
      await allDone((await observeAll(cluster)).map((observed) => removeService(cluster, observed)));
      await removeUnusedNetworks(engine, stackLabel(project), emit);
    },
    pruneImages() {
      throw refusal(
        "On a Swarm each node has images of its own, which a manager cannot remove.",
        "Run `docker image prune` on each node. An undo pulls what it needs from the registry.",
      );
    },
    oneOffs: async () => [],
    planOneOff({ workload: { name } }) {
      throw refusal(
        "On a Swarm only a task gets a service's secrets and networks, and a task has no terminal or input.",
        `Use \`docker orchestrate exec ${name} -- COMMAND\`, or deploy the command as a service with x-one-shot: true.`,
      );
    },
    maintain() {
      throw refusal(
        "On a Swarm each node has a gateway of its own, which a manager cannot reach.",
        "Add `haproxy: http-request return status 503` to the service's x-gateway, and deploy.",
      );
    },
    checkObject: refuseObject,
    checkPod: refuseInexpressible,
    swarm: true,
    checkGatewayPorts: refuseBoundPorts,
  };
}

const propose = (cluster: Host, found: SwarmAssessment): Proposal => ({
  ...found,
  async prepare(desired, history) {
    const tasks = found.facts.flatMap(({ task }) => task ?? []);
    await provideImages(cluster, tasks, { desired, singleNode: found.singleNode });
    const final = await assessSwarm(cluster, { ...desired, fetched: true }, history);
    const changed = final.facts.filter(({ goal }) => stepOf(final.plan, goal.workload.name)?.changed);
    await allDone(final.facts.map((service) => prefetchImage(cluster, service, final)));
    await allDone([
      ...final.networks.map((network) => createOverlay(cluster, network)),
      ...final.files.map((file) => createObject(cluster, file)),
      ...changed.map((facts) => createHostPaths(cluster, facts)),
    ]);
    return propose(cluster, { ...final, plan: { ...final.plan, resources: found.plan.resources } });
  },
  async begin(plan) {
    const changed = found.goals.filter(({ workload }) => stepOf(plan, workload.name)?.changed);
    await holdImages(cluster, localImages(changed), []);
    return (step, goal, history) => runSwarmStep({ cluster, plan: step, history }, goal, found.facts);
  },
});

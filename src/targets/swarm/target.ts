import { boundPorts, exec, listContainers, listServices, removeUnusedNetworks } from "#docker";
import { heldImages, holdImages, holdOnly, pinsOf } from "#history/images";
import type { DesiredState, Goal, History, Replica, ReplicaDetails, ServiceDefinition, StandIns } from "#model";
import { currentRevision, STACK_LABEL, stackLabel, stepOf, swarmTemplate } from "#model";
import type { Adoption, Hints, Host, Proposal, Target } from "#targets/shared/target";
import type { ExposeInput } from "#traffic/expose/plan";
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
import { refuseInexpressible } from "./translate/manifests.ts";
import { refuseBoundPorts } from "./translate/refusals.ts";
import { removeService } from "./update/submit.ts";

/** The IDs of the images that are built here, or are in no registry. Any other can be pulled again. */
const localImages = (releases: readonly Pick<Goal, "workload" | "pinned">[]): string[] =>
  releases.flatMap(({ workload, pinned }) =>
    pinned?.imageId.startsWith("sha256:") && (workload.definition.build || !pinned.imageDigest) ? pinned.imageId : [],
  );

const READ_LIMIT_MS = 5000;

/** Runs a project as the services of a stack. */
export class SwarmTarget implements Target {
  /** What the last listing of replicas came from. */
  private seen: readonly Observed[] = [];

  constructor(private readonly cluster: Host) {}

  async replicas(): Promise<Replica[]> {
    this.seen = await observeAll(this.cluster);
    return this.seen.flatMap(tasksAsReplicas);
  }

  async details({ id, service }: Replica): Promise<ReplicaDetails> {
    const observed = this.seen.find(({ name }) => name === service);
    const task = observed?.tasks.find(({ ID }) => ID === id);
    return observed && task ? detailsOf(observed, task) : { restarts: 0, variables: [] };
  }

  /** An engine reaches no container on another node. */
  async localContainers(): Promise<(id: string) => string | undefined> {
    const containers = await listContainers(this.cluster.engine, stackLabel(this.cluster.project));
    return (id) => containers.find(({ Labels }) => Labels[STACK_LABEL.task] === id)?.Id;
  }

  /** Secrets are mounted for the container's processes alone, where the engine cannot copy them from. */
  async readSecret(container: string, path: string): Promise<string> {
    const { status, output } = await exec(this.cluster.engine, container, ["cat", path], {
      signal: AbortSignal.timeout(READ_LIMIT_MS),
    });
    return status === 0 ? output : "";
  }

  async publishedPorts(): Promise<number[]> {
    const ports = (await listServices(this.cluster.engine)).flatMap(({ Spec }) => Spec.EndpointSpec?.Ports ?? []);
    return [...ports.flatMap(({ PublishedPort }) => PublishedPort ?? []), ...(await boundPorts(this.cluster.engine))];
  }

  async adopt(hints: Hints, history: History): Promise<Adoption[]> {
    return (await observeAll(this.cluster))
      .filter(({ name }) => Object.hasOwn(hints, name))
      .flatMap((observed) => adoptionOf(observed, hints[observed.name], history) ?? []);
  }

  async holdImages(hints: Hints, history: History): Promise<StandIns> {
    const ids = localImages(Object.keys(hints).flatMap((service) => currentRevision(history.services[service]) ?? []));
    if (ids.length > 0) await holdImages(this.cluster, ids, await heldImages(this.cluster));
    return {};
  }

  async assess(desired: DesiredState, history: History): Promise<Proposal> {
    return this.propose(await assessSwarm(this.cluster, desired, history));
  }

  private propose(found: SwarmAssessment): Proposal {
    return {
      ...found,
      prepare: async (desired, history) => this.propose(await this.prepare(desired, history, found)),
      begin: async (plan) => {
        const changed = found.goals.filter(({ workload }) => stepOf(plan, workload.name)?.changed);
        await holdImages(this.cluster, localImages(changed), []);
        return (step, goal, history) => runSwarmStep({ cluster: this.cluster, plan: step, history }, goal, found.facts);
      },
    };
  }

  private async prepare(desired: DesiredState, history: History, first: SwarmAssessment): Promise<SwarmAssessment> {
    const { cluster } = this;
    const tasks = first.facts.flatMap(({ task }) => task ?? []);
    await provideImages(cluster, tasks, { desired, singleNode: first.singleNode });
    const final = await assessSwarm(cluster, { ...desired, fetched: true }, history);
    await allDone(final.facts.map((service) => prefetchImage(cluster, service, final)));
    await allDone([
      ...final.networks.map((network) => createOverlay(cluster, network)),
      ...final.files.map((file) => createObject(cluster, file)),
      ...final.facts
        .filter(({ goal }) => stepOf(final.plan, goal.workload.name)?.changed)
        .map((facts) => createHostPaths(cluster, facts)),
    ]);
    return { ...final, plan: { ...final.plan, resources: first.plan.resources } };
  }

  async end(history: History | undefined): Promise<void> {
    const kept = pinsOf(history).flatMap((pinned) => objectsUsedBy(swarmTemplate(pinned).spec));
    const revisions = Object.values(history?.services ?? {}).flatMap((record) => record.revisions);
    await removeObjects(this.cluster, new Set(kept));
    await holdOnly(this.cluster, localImages(revisions));
  }

  async dismantle(): Promise<void> {
    // One that was scaled to 0 has no replica, and so was in no plan.
    await allDone((await observeAll(this.cluster)).map((observed) => removeService(this.cluster, observed)));
    await removeUnusedNetworks(this.cluster.engine, stackLabel(this.cluster.project), this.cluster.emit);
  }

  pruneImages(): never {
    throw refusal(
      "On a Swarm each node has images of its own, which a manager cannot remove.",
      "Run `docker image prune` on each node. An undo pulls what it needs from the registry.",
    );
  }

  readonly checkPod = refuseInexpressible;

  gatewayOptions(service: string, definition: ServiceDefinition): Pick<ExposeInput, "swarm"> {
    refuseBoundPorts(service, definition);
    return { swarm: true };
  }
}

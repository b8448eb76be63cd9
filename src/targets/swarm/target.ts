import { removeUnusedNetworks } from "#docker/networks";
import { heldImages, holdImages, holdOnly, pinsOf } from "#history/images";
import type { RolloutResult } from "#model/events";
import type { DesiredState, Goal } from "#model/goal";
import { currentRevision, type History, type ServiceHistory } from "#model/history";
import type { ServicePlan } from "#model/plan";
import type { Replica, ReplicaDetails } from "#model/replica";
import { swarmTemplate } from "#model/workload";
import type { Adoption, Assessment, Hints, StandIns, Target } from "#targets/target";
import { allDone, unique } from "#util/data";
import { failure } from "#util/errors";
import { adoptionOf } from "./adopt.ts";
import { assess, type SwarmAssessment } from "./assess.ts";
import { type Cluster, type Observed, observeAll, observeService, stackLabel } from "./cluster.ts";
import type { SwarmFacts } from "./plan.ts";
import { createObject, objectsUsedBy, removeObjects } from "./resources/files.ts";
import { createHostPaths } from "./resources/host-paths.ts";
import { provideImages } from "./resources/images.ts";
import { createOverlay } from "./resources/networks.ts";
import { recordPlacement } from "./resources/placement-records.ts";
import { prefetch } from "./resources/prefetch.ts";
import { detailsOf, markOf, tasksAsReplicas } from "./tasks.ts";
import { specOf } from "./translate/spec.ts";
import { report, updateService } from "./update/follow.ts";
import { runJob } from "./update/one-shot.ts";
import { removeService, submit } from "./update/submit.ts";

/** Those that are built here, or are in no registry. Any other can be pulled again. */
const localImages = (releases: readonly Pick<Goal, "workload" | "pinned">[]): string[] =>
  releases.flatMap(({ workload, pinned }) =>
    pinned?.imageId.startsWith("sha256:") && (workload.definition.build || !pinned.imageDigest) ? pinned.imageId : [],
  );

/** Runs a project as the services of a stack. */
export class SwarmTarget implements Target {
  /** What the last listing of replicas came from. */
  private seen: readonly Observed[] = [];
  private facts: readonly SwarmFacts[] = [];

  constructor(private readonly cluster: Cluster) {}

  async replicas(): Promise<Replica[]> {
    this.seen = await observeAll(this.cluster);
    return this.seen.flatMap(tasksAsReplicas);
  }

  async details({ id, service }: Replica): Promise<ReplicaDetails> {
    const observed = this.seen.find(({ name }) => name === service);
    const task = observed?.tasks.find(({ ID }) => ID === id);
    return observed && task ? detailsOf(observed, task) : { restarts: 0, variables: [] };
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

  assess(desired: DesiredState, history: History): Promise<Assessment> {
    return assess(this.cluster, desired, history, false);
  }

  async prepare(desired: DesiredState, history: History, first: Assessment): Promise<Assessment> {
    const { cluster } = this;
    const { facts, alone } = first as SwarmAssessment;
    await provideImages(
      cluster,
      facts.flatMap(({ task }) => task ?? []),
      desired,
      alone,
    );
    const final = await assess(cluster, desired, history, true);
    await allDone(final.facts.map((service) => this.prefetchFor(service, final)));
    await allDone([
      ...final.networks.map((network) => createOverlay(cluster, network)),
      ...final.files.map((file) => createObject(cluster, file)),
      ...final.facts
        .filter(({ goal }) => final.plan.services.some((step) => step.service === goal.workload.name && step.changed))
        .map((facts) => createHostPaths(cluster, facts)),
    ]);
    return { ...final, plan: { ...final.plan, resources: first.plan.resources } };
  }

  async begin(assessment: Assessment): Promise<void> {
    this.facts = (assessment as SwarmAssessment).facts;
    const changed = assessment.goals.filter(({ workload }) =>
      assessment.plan.services.some((step) => step.service === workload.name && step.changed),
    );
    await holdImages(this.cluster, localImages(changed), []);
  }

  async rollOut(plan: ServicePlan, goal: Goal | undefined, history: ServiceHistory): Promise<RolloutResult> {
    const { cluster } = this;
    if (!goal) {
      const observed = await observeService(cluster, plan.service);
      if (observed) await removeService(cluster, observed);
      report({ cluster, plan, history }, "removed");
      return { state: "complete", failures: [] };
    }
    if (!goal.pinned) throw failure(`The plan for ${plan.service} has no image.`);
    const { dataNode, data = [] } = this.facts.find((facts) => facts.goal.workload.name === plan.service) ?? {};
    if (dataNode) await allDone(unique(data).map((one) => recordPlacement(cluster, one, dataNode)));
    const update = { cluster, plan, history, goal: { ...goal, pinned: goal.pinned, dataNode } };
    return this.evicting(plan, () => (plan.action === "run" ? runJob(update) : updateService(update)));
  }

  async end(history: History | undefined): Promise<void> {
    const kept = pinsOf(history).flatMap((pinned) =>
      objectsUsedBy(swarmTemplate(pinned).spec.TaskTemplate.ContainerSpec),
    );
    await removeObjects(this.cluster, new Set(kept));
    await holdOnly(
      this.cluster,
      localImages(Object.values(history?.services ?? {}).flatMap(({ revisions }) => revisions)),
    );
  }

  async dismantle(): Promise<void> {
    // One that was scaled to 0 has no replica, and so was in no plan.
    await allDone((await observeAll(this.cluster)).map((observed) => removeService(this.cluster, observed)));
    await removeUnusedNetworks(this.cluster.engine, stackLabel(this.cluster.project), this.cluster.emit);
  }

  close(): void {}

  private async prefetchFor({ goal, observed, dataNode }: SwarmFacts, { plan, alone }: SwarmAssessment): Promise<void> {
    const { pinned, workload } = goal;
    const step = plan.services.find(({ service }) => service === workload.name);
    if (alone || !pinned || !observed || step?.action !== "update" || step.order !== "stop-first") return;
    if (markOf(observed.service.Spec.TaskTemplate).imageId === pinned.imageId) return;
    await prefetch(this.cluster, workload.name, specOf({ ...goal, pinned, dataNode }, 0));
  }

  /** A service that is to be removed goes early if it has a port or data that this one needs, and returns if this one fails. */
  private async evicting(plan: ServicePlan, work: () => Promise<RolloutResult>): Promise<RolloutResult> {
    const { cluster } = this;
    const names = unique(plan.evicts.map(({ service }) => service));
    if (names.length === 0) return work();
    const holders = (await observeAll(cluster)).filter(({ name }) => names.includes(name));
    let verdict: RolloutResult | undefined;
    try {
      await allDone(holders.map((holder) => removeService(cluster, holder)));
      const first = await work();
      verdict = (await first.later) ?? first;
      return verdict;
    } finally {
      const taker = await observeService(cluster, plan.service);
      if (!taker || verdict?.state === "failed" || verdict?.state === "rolled-back") {
        if (taker && plan.action === "create") await removeService(cluster, taker);
        for (const { name, service } of holders) await submit(cluster, name, () => service.Spec);
      }
    }
  }
}

import { heldImages, holdImages, holdOnly, pinsOf } from "../history/images.ts";
import { allDone, unique } from "../model/data.ts";
import { failure } from "../model/errors.ts";
import type { Goal, Wish } from "../model/goal.ts";
import { currentRevision, type History } from "../model/history.ts";
import type { ServicePlan } from "../model/plan.ts";
import type { Replica, ReplicaDetails } from "../model/replica.ts";
import type { Adoption, Assessment, Hints, RolloutLink, StandIns, Target, Verdict } from "../model/target.ts";
import { adoptionOf } from "./adopt.ts";
import { assess, type SwarmAssessment } from "./assess.ts";
import { type Cluster, type Observed, observe, observeAll } from "./cluster.ts";
import { createObject, objectsIn, removeObjects } from "./files.ts";
import { recordHome } from "./home-records.ts";
import { createHostPaths } from "./host-paths.ts";
import { provideImages } from "./images.ts";
import { createNetwork, removeNetworks } from "./networks.ts";
import { runOneShot } from "./one-shot.ts";
import type { ServiceFacts } from "./plan.ts";
import { prefetch } from "./prefetch.ts";
import { rollOut, say } from "./rollout.ts";
import { removeService, submit } from "./services.ts";
import { specOf } from "./spec.ts";
import { detailsOf, markOf, replicasOf } from "./tasks.ts";
import { templateIn } from "./translate.ts";

/** Those that are built here, or are in no registry. Any other can be pulled again. */
const localImages = (releases: readonly Pick<Goal, "workload" | "pinned">[]): string[] =>
  releases.flatMap(({ workload, pinned }) =>
    pinned?.imageId.startsWith("sha256:") && (workload.definition.build || !pinned.imageDigest) ? pinned.imageId : [],
  );

/** Runs a project as the services of a stack. */
export class SwarmTarget implements Target {
  /** What the last listing of replicas came from. */
  private seen: readonly Observed[] = [];
  private facts: readonly ServiceFacts[] = [];

  constructor(private readonly cluster: Cluster) {}

  async replicas(): Promise<Replica[]> {
    this.seen = await observeAll(this.cluster);
    return this.seen.flatMap(replicasOf);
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

  assess(wish: Wish, history: History): Promise<Assessment> {
    return assess(this.cluster, wish, history, false);
  }

  async prepare(wish: Wish, history: History, first: Assessment): Promise<Assessment> {
    const { cluster } = this;
    const { facts, alone } = first as SwarmAssessment;
    await provideImages(
      cluster,
      facts.flatMap(({ task }) => task ?? []),
      wish,
      alone,
    );
    const final = await assess(cluster, wish, history, true);
    await allDone(final.facts.map((service) => this.prefetchFor(service, final)));
    await allDone([
      ...final.networks.map((network) => createNetwork(cluster, network)),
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

  async rollOut(plan: ServicePlan, goal: Goal | undefined, link: RolloutLink): Promise<Verdict> {
    const { cluster } = this;
    if (!goal) {
      const observed = await observe(cluster, plan.service);
      if (observed) await removeService(cluster, observed);
      say({ cluster, plan, link }, "removed");
      return { state: "complete", failures: [] };
    }
    if (!goal.pinned) throw failure(`The plan for ${plan.service} has no image.`);
    const { home, data = [] } = this.facts.find((facts) => facts.goal.workload.name === plan.service) ?? {};
    if (home) await allDone(unique(data).map((one) => recordHome(cluster, one, home)));
    const job = { cluster, plan, link, goal: { ...goal, pinned: goal.pinned, home } };
    return this.evicting(plan, () => (plan.action === "run" ? runOneShot(job) : rollOut(job)));
  }

  async end(history: History | undefined): Promise<void> {
    const kept = pinsOf(history).flatMap((pinned) => objectsIn(templateIn(pinned).spec.TaskTemplate.ContainerSpec));
    await removeObjects(this.cluster, new Set(kept));
    await holdOnly(
      this.cluster,
      localImages(Object.values(history?.services ?? {}).flatMap(({ revisions }) => revisions)),
    );
  }

  async dismantle(): Promise<void> {
    // One that was scaled to 0 has no replica, and so was in no plan.
    await allDone((await observeAll(this.cluster)).map((observed) => removeService(this.cluster, observed)));
    await removeNetworks(this.cluster);
  }

  close(): void {}

  private async prefetchFor({ goal, observed, home }: ServiceFacts, { plan, alone }: SwarmAssessment): Promise<void> {
    const { pinned, workload } = goal;
    const step = plan.services.find(({ service }) => service === workload.name);
    if (alone || !pinned || !observed || step?.action !== "update" || step.order !== "stop-first") return;
    if (markOf(observed.service.Spec.TaskTemplate).imageId === pinned.imageId) return;
    await prefetch(this.cluster, workload.name, specOf({ ...goal, pinned, home }, 0));
  }

  /** A service that is to be removed goes early if it has a port or data that this one needs, and returns if this one fails. */
  private async evicting(plan: ServicePlan, work: () => Promise<Verdict>): Promise<Verdict> {
    const { cluster } = this;
    const names = unique(plan.evicts.map(({ service }) => service));
    if (names.length === 0) return work();
    const holders = (await observeAll(cluster)).filter(({ name }) => names.includes(name));
    let verdict: Verdict | undefined;
    try {
      await allDone(holders.map((holder) => removeService(cluster, holder)));
      const first = await work();
      verdict = (await first.later) ?? first;
      return verdict;
    } finally {
      const taker = await observe(cluster, plan.service);
      if (!taker || verdict?.state === "failed" || verdict?.state === "rolled-back") {
        if (taker && plan.action === "create") await removeService(cluster, taker);
        for (const { name, service } of holders) await submit(cluster, name, () => service.Spec);
      }
    }
  }
}

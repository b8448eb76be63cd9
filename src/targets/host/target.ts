import { boundPorts, inspectContainer, listContainers, readContainerFile, removeUnusedNetworks } from "#docker";
import { holdImages, holdOnly, imagesIn, pinsOf } from "#history/images";
import type { DesiredState, History, Objects, Replica, ReplicaDetails, StandIns } from "#model";
import { isLive, parseEnvironment, projectLabel } from "#model";
import { mergedResources } from "#sources/compose/hash";
import type { Adoption, Hints, Host, Proposal, Pruned, StepRunner, Target } from "#targets/shared/target";
import { allDone } from "#util";
import { assessHost, type HostAssessment, leftovers } from "./assess.ts";
import { adopt } from "./containers/adopt.ts";
import { removeTemporary } from "./containers/template-container.ts";
import type { HostRun } from "./context.ts";
import { startingGoals } from "./plan.ts";
import { refreshProjections, writeProjections } from "./pods/projections.ts";
import { checksProxiesLate, prepareHost } from "./prepare.ts";
import { ContainerEvents } from "./replicas/events.ts";
import { listReplicas } from "./replicas/list.ts";
import { withFinished } from "./replicas/observe.ts";
import { restorePolicies, reviveEvicted } from "./replicas/suspend.ts";
import { checkProxy } from "./resources/file-changes.ts";
import { replaceNetwork } from "./resources/network-change.ts";
import { pruneBuiltImages } from "./resources/prune.ts";
import { holdRunning } from "./resources/running-images.ts";
import { runStep } from "./run-step.ts";

/** Runs a project as plain containers on one engine. */
export class HostTarget implements Target {
  private run?: HostRun;

  constructor(private readonly host: Host) {}

  async replicas(): Promise<Replica[]> {
    return Promise.all((await listReplicas(this.host)).map((replica) => withFinished(this.host, replica)));
  }

  async details({ id }: Replica): Promise<ReplicaDetails> {
    const container = await inspectContainer(this.host.engine, id);
    return {
      restarts: container?.RestartCount ?? 0,
      exitCode: container?.State.Status === "exited" ? container.State.ExitCode : undefined,
      variables: Object.keys(parseEnvironment(container?.Config.Env)).sort(),
    };
  }

  async localContainers(): Promise<(id: string) => string> {
    return (id) => id;
  }

  async readSecret(container: string, path: string): Promise<string> {
    return (await readContainerFile(this.host.engine, container, path))?.toString() ?? "";
  }

  publishedPorts(): Promise<number[]> {
    return boundPorts(this.host.engine);
  }

  adopt(hints: Hints, history: History): Promise<Adoption[]> {
    return adopt(this.host, hints, history);
  }

  holdImages(hints: Hints, history: History): Promise<StandIns> {
    return holdRunning(this.host, hints, history);
  }

  async assess(desired: DesiredState, history: History): Promise<Proposal> {
    return this.propose(await assessHost(this.host, desired, history));
  }

  private propose(found: HostAssessment): Proposal {
    return {
      ...found,
      prepare: async (desired, history) => this.propose(await prepareHost(this.host, desired, history, found)),
      begin: (plan, desired, history) => this.begin({ ...found, plan }, desired, history),
    };
  }

  private async begin(
    { plan, goals, facts, replicas }: HostAssessment,
    desired: DesiredState,
    history: History,
  ): Promise<StepRunner> {
    const { host } = this;
    await allDone(facts.map((service) => restorePolicies(host, service)));
    const starting = startingGoals(goals, plan);
    const images = starting.flatMap(({ pinned }) => (pinned ? imagesIn(pinned) : []));
    await holdImages(host, images, []);
    await writeProjections(host, starting);
    const resources = mergedResources(goals.filter((goal) => !goal.follower).map((goal) => goal.workload));
    const image = goals.find((goal) => goal.pinned)?.pinned?.imageId ?? "";
    for (const step of plan.resources)
      if (step.action === "replace") await replaceNetwork(host, step, resources, image, history);

    const serving = new Set(replicas.filter(isLive).map(({ id }) => id));
    return async (step, goal, history) => {
      this.run ??= {
        host,
        emit: host.emit,
        serving,
        events: new ContainerEvents(host),
        evicted: new Map(),
        removed: new Map(),
      };
      const own = facts.find(({ goal }) => goal.workload.name === step.service);
      if (own && checksProxiesLate(plan)) await checkProxy(host, own, own.files?.proxy);
      return runStep({ ...this.run, plan: step, history, desired }, goal, own?.files);
    };
  }

  async end(history: History | undefined): Promise<void> {
    if (this.run && history) await reviveEvicted(this.run, history);
    await holdOnly(this.host, pinsOf(history).flatMap(imagesIn));
  }

  async dismantle(): Promise<void> {
    const { engine, project, emit } = this.host;
    await removeTemporary(this.host, leftovers(project, await listContainers(engine)));
    await removeUnusedNetworks(engine, projectLabel(project), emit);
  }

  pruneImages(history: History, references: readonly string[], dryRun: boolean): Promise<Pruned[]> {
    return pruneBuiltImages(this.host, history, references, dryRun);
  }

  updateFiles(objects: Objects, changed: readonly string[]): Promise<void> {
    return refreshProjections(this.host, objects, changed);
  }

  close(): void {
    this.run?.events.close();
  }
}

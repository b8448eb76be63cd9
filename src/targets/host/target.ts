import { boundPorts, inspectContainer, listContainers, removeUnusedNetworks } from "#docker";
import { holdImages, holdOnly, imagesIn, pinsOf } from "#history/images";
import {
  currentWorkload,
  type Goal,
  type History,
  hasPods,
  isLive,
  manifestOf,
  parseEnvironment,
  projectLabel,
  type RolloutResult,
} from "#model";
import { mergedResources } from "#sources/compose/hash";
import type { Host, Proposal, Target } from "#targets/shared/target";
import { maintain } from "#traffic/gateway/maintenance";
import { linkNamespace, unlinkNamespace } from "#traffic/gateway/namespaces";
import { readTraffic } from "#traffic/gateway/versions/report";
import { allDone } from "#util";
import { assessHost, type HostAssessment, leftovers } from "./assess.ts";
import { adopt } from "./containers/adopt.ts";
import { readSecret } from "./containers/copied-files.ts";
import { removeTemporary } from "./containers/template-container.ts";
import type { HostRun } from "./context.ts";
import { adaptSites, type EdgeRun, planEdge, sharedPorts } from "./edge.ts";
import { endOneOff, listOneOffs, planOneOff } from "./one-off/run.ts";
import { startingGoals } from "./plan.ts";
import { recordClaims } from "./pods/storage/claims.ts";
import { refreshProjections, writeProjections } from "./pods/storage/projections.ts";
import { removeUnusedPodVolumes } from "./pods/storage/volumes.ts";
import { checksProxiesLate, prepareHost } from "./prepare.ts";
import { ContainerEvents, onContainerEvents } from "./replicas/events.ts";
import { listReplicas } from "./replicas/list.ts";
import { withFinished } from "./replicas/observe.ts";
import { restorePolicies, reviveEvicted } from "./replicas/suspend.ts";
import { checkProxy } from "./resources/file-changes.ts";
import { replaceNetwork } from "./resources/network-change.ts";
import { pruneBuiltImages } from "./resources/prune.ts";
import { holdRunning } from "./resources/running-images.ts";
import { runStep } from "./run-step.ts";
import { removeUnusedSentVolumes } from "./sending/sent-volumes.ts";

const hasManifests = (goals: readonly Goal[]): boolean => goals.some(({ workload }) => manifestOf(workload));

/** Runs a project as plain containers on one engine. */
export function hostTarget(host: Host): Target {
  const { engine, project, emit } = host;
  /** Set once a step has begun. */
  let run: HostRun | undefined;
  const propose = (found: HostAssessment, edge: EdgeRun | undefined): Proposal => ({
    ...found,
    plan: {
      ...found.plan,
      resources: [...found.plan.resources, ...(edge?.steps ?? [])],
      questions: [...found.plan.questions, ...(edge?.questions ?? [])],
    },
    async prepare(desired, history) {
      await edge?.prepare();
      return propose(await prepareHost(host, desired, history, found), edge);
    },
    async conclude() {
      // A namespace that came at the same time did not see this one yet.
      if (hasManifests(found.goals)) await linkNamespace(host);
      return edge?.conclude();
    },
    async begin(plan, desired, history) {
      await runProjectSteps(host, { ...found, plan }, history);
      const serving = new Set(found.replicas.filter(isLive).map(({ id }) => id));
      return async (step, goal, history) => {
        run ??= { host, emit, serving, events: new ContainerEvents(host), evicted: new Map(), removed: new Map() };
        const own = found.facts.find(({ goal }) => goal.workload.name === step.service);
        if (own && checksProxiesLate(plan)) await checkProxy(host, own, own.files?.proxy);
        const serviceRun = { ...run, plan: step, history, desired };
        const work = (): Promise<RolloutResult> => runStep(serviceRun, goal, own?.files);
        return edge ? edge.around(step, goal, work) : work();
      };
    },
  });
  return {
    replicas: async () => Promise.all((await listReplicas(host)).map((replica) => withFinished(host, replica))),
    async details({ id }) {
      const container = await inspectContainer(engine, id);
      return {
        restarts: container?.RestartCount ?? 0,
        exitCode: container?.State.Status === "exited" ? container.State.ExitCode : undefined,
        variables: Object.keys(parseEnvironment(container?.Config.Env)).sort(),
      };
    },
    localContainers: async () => (id) => id,
    logSource: (id) => inspectContainer(engine, id),
    onStart: (listener, signal) => onContainerEvents(host, ["start"], listener, signal),
    readSecret: (container, path) => readSecret(host, container, path),
    publishedPorts: () => boundPorts(engine),
    sharedPorts: () => sharedPorts(host),
    traffic: (replicas, all) => readTraffic(host, replicas, all),
    adopt: (hints, history) => adopt(host, hints, history),
    holdImages: (hints, history) => holdRunning(host, hints, history),
    adapt: (desired) => adaptSites(host, desired),
    async assess(desired, history) {
      const found = await assessHost(host, desired, history);
      return propose(found, await planEdge(host, found, desired, history));
    },
    async end(history) {
      if (run && history) await reviveEvicted(run, history);
      if (run && (!history || Object.values(history.services).some((record) => hasPods(currentWorkload(record)))))
        await removeUnusedPodVolumes(host);
      await removeUnusedSentVolumes(host, history);
      await holdOnly(host, pinsOf(history).flatMap(imagesIn));
    },
    async dismantle() {
      await allDone((await listOneOffs(host)).map(({ id }) => endOneOff(host, id)));
      await removeTemporary(host, leftovers(project, await listContainers(engine)));
      await removeUnusedPodVolumes(host);
      await unlinkNamespace(engine, project);
      await removeUnusedNetworks(engine, projectLabel(project), emit);
    },
    pruneImages: (history, references, dryRun) => pruneBuiltImages(host, history, references, dryRun),
    maintain: async (service, page, history) => maintain(engine, service, page, history, await listReplicas(host)),
    oneOffs: () => listOneOffs(host),
    planOneOff: (goal, oneOff, history) => planOneOff(host, goal, oneOff, history),
    updateFiles: (objects, changed) => refreshProjections(host, objects, changed),
    close: () => run?.events.close(),
  };
}

/** The steps of the plan that belong to no one service. Replacing a network stops its containers. */
async function runProjectSteps(host: Host, { plan, goals, facts }: HostAssessment, history: History): Promise<void> {
  await allDone(facts.map((service) => restorePolicies(host, service)));
  const starting = startingGoals(goals, plan);
  const images = starting.flatMap(({ pinned }) => (pinned ? imagesIn(pinned) : []));
  await holdImages(host, images, []);
  await writeProjections(host, starting);
  await recordClaims(host, starting);
  // A new pod may wait for a Service of another namespace.
  if (hasManifests(goals)) await linkNamespace(host);
  const resources = mergedResources(goals.filter((goal) => !goal.follower).map((goal) => goal.workload));
  const image = goals.find((goal) => goal.pinned)?.pinned?.imageId ?? "";
  for (const step of plan.resources)
    if (step.kind === "network" && step.action === "replace")
      await replaceNetwork(host, step, resources, image, history);
}

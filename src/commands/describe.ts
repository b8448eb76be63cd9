import { currentRevision, type History, type ServiceRecord } from "#model/history";
import { isAnonymous } from "#model/replica";
import { privateData } from "#model/storage";
import { DEFAULT_MONITOR_MS, type FailureAction, type Limits, type Order } from "#model/workload";
import { capacityOf, choosePolicy } from "#plan/policy";
import { sharedSources } from "#plan/writers";
import { hider, mapStrings, sensitiveValues } from "#secrets/sensitive";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { withSession } from "#session/session";
import { refusal } from "#util/errors";
import {
  type DeploymentView,
  deploymentsIn,
  deploymentView,
  type PodView,
  podViews,
  type ReplicaSetView,
  replicaSetViews,
  type Surveyed,
  survey,
} from "./get.ts";
import { type RevisionView, revisionViews } from "./rollout/history.ts";

export interface StrategyView {
  readonly order: Order;
  readonly maxSurge: number;
  readonly maxUnavailable: number;
  readonly delayMs: number;
  readonly monitorMs: number;
  readonly onFailure: FailureAction;
  readonly maxFailureRatio: number;
  readonly historyLimit: number;
  readonly notes: readonly string[];
}

export interface DeploymentDescription extends DeploymentView {
  readonly kind: "deployment";
  readonly project: string;
  /** A one-shot has none. */
  readonly strategy?: StrategyView;
  readonly limits?: Limits;
  readonly replicaSets: readonly ReplicaSetView[];
  readonly revisions: readonly RevisionView[];
  readonly events: ServiceRecord["events"];
}

export interface PodDescription extends PodView {
  readonly kind: "pod";
  readonly project: string;
}

export type Description = DeploymentDescription | PodDescription;

function strategyView(
  { record, replicas }: Surveyed,
  all: readonly Surveyed[],
  history: History,
): StrategyView | undefined {
  const workload = currentRevision(record)?.workload;
  if (!record || !workload || workload.oneShot) return undefined;
  const count = Math.min(record.count, capacityOf(workload, record.count));
  const imageVolumes = replicas.flatMap(({ mounts }) => mounts.filter(isAnonymous).map(({ target }) => target));
  const shared = sharedSources({ workload }, { history, replicas: all.flatMap((service) => service.replicas) });
  const { policy, order, notes } = choosePolicy(workload, {
    count,
    data: privateData({ workload, count, shared }, imageVolumes),
  });
  const { onFailure, maxFailureRatio, update } = workload.strategy;
  return {
    order,
    maxSurge: policy.surge,
    maxUnavailable: policy.unavailable,
    delayMs: policy.delayMs,
    monitorMs: update.monitorMs ?? DEFAULT_MONITOR_MS,
    onFailure,
    maxFailureRatio,
    historyLimit: workload.historyLimit,
    notes,
  };
}

/** A description is for reading, so its manifest need not be fit to apply. */
function withoutSecrets(view: DeploymentView, { record }: Surveyed): DeploymentView {
  const workload = currentRevision(record)?.workload;
  if (!workload || !view.manifest) return view;
  const hide = hider(sensitiveValues({ workload }));
  const { metadata, spec } = view.manifest;
  const annotations = mapStrings(metadata.annotations, hide);
  return {
    ...view,
    manifest: { ...view.manifest, metadata: { ...metadata, annotations }, spec: mapStrings(spec, hide) },
  };
}

/** With no names, all of that kind. */
export function describe(
  context: Context,
  kind: Description["kind"],
  names: readonly string[],
  flags: ChangeFlags,
): Promise<Description[]> {
  return withSession(context, flags, byHistory(context, flags, "reads"), async (session) => {
    const { project } = session;
    const services = deploymentsIn(await survey(session));
    const all: Description[] =
      kind === "pod"
        ? (await Promise.all(services.map((service) => podViews(session, service))))
            .flat()
            .map((pod) => ({ kind, project, ...pod }))
        : services.map((service) => ({
            kind,
            project,
            ...withoutSecrets(deploymentView(project, service), service),
            limits: currentRevision(service.record)?.workload.strategy.limits,
            strategy: strategyView(service, services, session.store.history),
            replicaSets: replicaSetViews(service),
            revisions: service.record
              ? revisionViews(session, service.record, service.replicas, service.status?.state === "interrupted")
              : [],
            events: (service.record?.events ?? []).map(({ time, text }) => ({
              time,
              text: context.concealer.own(text),
            })),
          }));
    if (names.length === 0) return all;
    return names.flatMap((name) => {
      const exact = all.filter((item) => item.name === name);
      const found = exact.length > 0 ? exact : all.filter((item) => item.kind === "pod" && item.deployment === name);
      if (found.length > 0) return found;
      throw refusal(
        `Project ${project} has no ${kind} named ${name}.`,
        `\`docker orchestrate get ${kind}s\` lists them.`,
      );
    });
  });
}

// What a Deployment's views have beyond those of a Compose service.
import type {
  Handler,
  Labels,
  Member,
  Pod,
  PodContainer,
  PodWorkload,
  Replica,
  ReplicaDetails,
  Variable,
  Workload,
} from "#model";
import { hasPods } from "#model";
import { hider, mapStrings, podSecrets } from "#secrets/sensitive";
import { ownerSpecOf, selectorOf } from "#sources/kubernetes/pod/template";
import { type Column, fields, labelsText, section, several } from "../layout.ts";

export interface ContainerView extends Pick<PodContainer, "name" | "role" | "mounts"> {
  readonly image: string;
  readonly ports: readonly number[];
  /** Each variable's name and source. Never its value. */
  readonly environment: readonly string[];
  readonly probes: readonly string[];
  /** Set for a pod's container, and not for a template's. */
  readonly state?: Member["state"];
  readonly id?: string;
  readonly ready?: boolean;
  readonly restarts?: number;
  readonly exitCode?: number;
}

function variableText(variable: Variable): string {
  if (variable.kind === "all") return `${variable.prefix}* (from ${variable.source.kind} ${variable.source.name})`;
  return variable.kind === "key"
    ? `${variable.name} (key ${variable.key} of ${variable.source.kind} ${variable.source.name})`
    : variable.name;
}

function handlerText(stated: Handler, variables: readonly Variable[]): string {
  const handler = mapStrings(stated, hider(podSecrets({ variables })));
  if (handler.kind === "exec") return `exec [${handler.command.join(" ")}]`;
  if (handler.kind === "sleep") return `sleep ${handler.ms / 1000}s`;
  const address = `${handler.host ?? ""}:${handler.port}`;
  if (handler.kind === "grpc") return `grpc ${address} ${handler.service}`.trim();
  return handler.kind === "tcp" ? `tcp-socket ${address}` : `http-get ${handler.kind}://${address}${handler.path}`;
}

const containerViews = (pod: Pod): ContainerView[] =>
  pod.containers.map(({ name, role, definition, ports, mounts, variables, startup, readiness }) => ({
    name,
    role,
    mounts,
    image: definition.image,
    ports: ports.map(({ port }) => port),
    environment: variables.map(variableText),
    probes: Object.entries({ startup, readiness }).flatMap(([kind, probe]) =>
      probe ? `${kind}: ${handlerText(probe.handler, variables)}` : [],
    ),
  }));

export function memberViews(
  pod: Pod,
  { members = [] }: Replica,
  details: (member: Member) => Promise<ReplicaDetails>,
): Promise<ContainerView[]> {
  const sandbox = members.find(({ role }) => role === "sandbox");
  const isHealthy = (member: Member | undefined): boolean =>
    member?.state === "running" && (member.health ?? "healthy") === "healthy";
  return Promise.all(
    containerViews(pod).map(async (view, index) => {
      const member = members.find(({ name, role }) => name === view.name && role !== "sandbox");
      const { restarts, exitCode } = member ? await details(member) : { restarts: 0, exitCode: undefined };
      const handler = pod.containers[index]?.readiness?.handler;
      const reachable = !sandbox || (handler && "port" in handler ? isHealthy(sandbox) : sandbox.state === "running");
      return {
        ...view,
        id: member?.id,
        state: member?.state,
        ready: isHealthy(member) && reachable,
        restarts,
        exitCode,
      };
    }),
  );
}

/** kubectl's word for a pod that is not simply running. */
export function podStatus(containers: readonly ContainerView[]): string | undefined {
  const inits = containers.filter(({ role }) => role === "init");
  const done = inits.filter(({ exitCode }) => exitCode === 0).length;
  if (inits.some(({ exitCode }) => exitCode)) return "Init:Error";
  if (done < inits.length) return `Init:${done}/${inits.length}`;
  return containers.some(({ state }) => state === "restarting") ? "CrashLoopBackOff" : undefined;
}

function selectorText(workload: PodWorkload): string {
  const { matchLabels, matchExpressions = [] } = selectorOf(ownerSpecOf(workload));
  const expressions = matchExpressions.map(({ key, operator, values = [] }) =>
    operator.includes("Exist")
      ? `${operator === "Exists" ? "" : "!"}${key}`
      : `${key} ${operator.toLowerCase()} (${values.join(",")})`,
  );
  return [...labelsText(matchLabels), ...expressions].join(",");
}

/** What a pod template shows. A Compose service has none. */
export interface TemplateView {
  readonly labels?: Labels;
  readonly selector?: string;
  readonly containers?: readonly ContainerView[];
}

/** The fields that a deployment's and a replica set's views share. */
export interface ReplicaGroupView extends TemplateView {
  readonly name: string;
  readonly desired: number;
  readonly ready: number;
  readonly image: string;
  readonly created: string;
}

export const templateView = (workload: Workload | undefined): TemplateView =>
  hasPods(workload)
    ? { labels: workload.pod.labels, selector: selectorText(workload), containers: containerViews(workload.pod) }
    : {};

export function containersText(containers: readonly ContainerView[]): string {
  const containerText = (container: ContainerView): string => {
    const { state, exitCode, ready, restarts, id } = container;
    const runtime = [
      ["Container ID", id],
      ["State", exitCode === undefined ? state : `exited with status ${exitCode}`],
      ["Ready", String(ready)],
      ["Restart Count", restarts],
    ] as const;
    const mounts = container.mounts.map(
      ({ target, volume, readOnly }) => `${target} from ${volume} (${readOnly ? "ro" : "rw"})`,
    );
    return section(
      container.name,
      fields([
        ["Image", container.image],
        ["Ports", container.ports.join(", ") || undefined],
        ...(state ? runtime : []),
        ...several("Probes", container.probes),
        ...several("Environment", container.environment),
        ...several("Mounts", mounts),
      ]),
    );
  };
  const inits = containers.filter(({ role }) => role !== "app");
  const apps = containers.filter(({ role }) => role === "app");
  return [
    ...(inits.length > 0 ? [section("Init Containers", inits.map(containerText).join("\n"))] : []),
    section("Containers", apps.map(containerText).join("\n")),
  ].join("\n");
}

const ofApps = ({ containers }: TemplateView, key: "name" | "image"): string | undefined =>
  containers?.flatMap((container) => (container.role === "app" ? container[key] : [])).join(",");

export const IMAGE_COLUMNS: readonly Column<ReplicaGroupView>[] = [
  ["CONTAINERS", (item) => ofApps(item, "name"), "wide-if-set"],
  ["IMAGES", (item) => ofApps(item, "image") ?? item.image, "wide"],
  ["SELECTOR", ({ selector }) => selector, "wide-if-set"],
];

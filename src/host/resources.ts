// The networks and volumes that services need. Compose creates them, so that they carry its labels.

import { mergedResources } from "../compose/hash.ts";
import { onModel, runCompose } from "../compose/run.ts";
import { filterEntries, same } from "../model/data.ts";
import type { Labels, NetworkDefinition, Resources } from "../model/definition.ts";
import { refusal } from "../model/errors.ts";
import type { Goal } from "../model/goal.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import type { ResourceStep } from "../model/plan.ts";
import type { Host } from "./host.ts";

export interface Network {
  readonly Id: string;
  readonly Name: string;
  readonly Driver: string;
  readonly Internal: boolean;
  readonly Attachable: boolean;
  readonly EnableIPv4?: boolean;
  readonly EnableIPv6: boolean;
  readonly Options: Labels | null;
  readonly Labels: Labels | null;
  readonly IPAM: { readonly Config: readonly { Subnet?: string; Gateway?: string; IPRange?: string }[] | null };
}

/** Names what the definition asks for and the network lacks. What the engine chose by itself is no difference. */
export function networkDifference(wanted: NetworkDefinition, actual: Network): string | undefined {
  const stated = (value: unknown, found: unknown): boolean => value === undefined || value === found;
  const options = Object.entries(wanted.driver_opts ?? {});
  const agreement: Record<string, boolean> = {
    driver: stated(wanted.driver, actual.Driver),
    driver_opts: options.every(([key, value]) => actual.Options?.[key] === String(value)),
    internal: (wanted.internal ?? false) === actual.Internal,
    attachable: (wanted.attachable ?? false) === actual.Attachable,
    enable_ipv4: stated(wanted.enable_ipv4, actual.EnableIPv4 ?? wanted.enable_ipv4),
    enable_ipv6: stated(wanted.enable_ipv6, actual.EnableIPv6),
    labels: same(
      wanted.labels ?? {},
      filterEntries(actual.Labels ?? {}, (key) => !key.startsWith("com.docker.compose.")),
    ),
    ipam: (wanted.ipam?.config ?? []).every((pool) =>
      actual.IPAM.Config?.some(
        ({ Subnet, Gateway, IPRange }) =>
          stated(pool.subnet, Subnet) && stated(pool.gateway, Gateway) && stated(pool.ip_range, IPRange),
      ),
    ),
  };
  return Object.keys(agreement).find((key) => !agreement[key]);
}

export async function planResources({ engine, project }: Host, goals: readonly Goal[]): Promise<ResourceStep[]> {
  const { networks, volumes } = mergedResources(goals.map((goal) => goal.workload));
  // A stored revision may be older than a network's definition, so only the files can change one.
  const declared = mergedResources(
    goals.filter((goal) => !goal.pinned && !goal.workload.manifest).map((goal) => goal.workload),
  ).networks;
  const names = (all: Readonly<Record<string, { name: string }>>): string[] =>
    Object.values(all).map(({ name }) => name.replaceAll(".", "\\."));
  const [existing, { Volumes }] = await Promise.all([
    engine.get<Network[]>("/networks", { filters: { name: names(networks).map((name) => `^${name}$`) } }),
    names(volumes).length > 0
      ? engine.get<{ Volumes: { Name: string }[] | null }>("/volumes", { filters: { name: names(volumes) } })
      : { Volumes: [] },
  ]);
  const missing = (kind: "network" | "volume", { name, external }: NetworkDefinition): ResourceStep => {
    if (external)
      throw refusal(
        `The external ${kind} ${name} does not exist.`,
        `Create it with \`docker ${kind} create ${name}\`.`,
      );
    return { kind, name, action: "create", cause: "it does not exist" };
  };
  return [
    ...Object.entries(networks).flatMap(([key, wanted]): ResourceStep[] => {
      const actual = existing.find(({ Name }) => Name === wanted.name);
      if (!actual) return [missing("network", wanted)];
      const ours = !wanted.external && actual.Labels?.[COMPOSE_LABEL.project] === project;
      const difference = ours && declared[key] && networkDifference(declared[key], actual);
      if (!difference) return [];
      return [
        {
          kind: "network",
          name: wanted.name,
          action: "replace",
          cause: `${difference} changed; its containers stop meanwhile`,
        },
      ];
    }),
    ...Object.values(volumes).flatMap((wanted) =>
      Volumes?.some(({ Name }) => Name === wanted.name) ? [] : missing("volume", wanted),
    ),
  ];
}

/** `image` is any that the engine has: Compose makes networks and volumes only for a service, here one of no replicas. */
export async function createResources(
  host: Host,
  all: Resources,
  steps: readonly ResourceStep[],
  image: string,
): Promise<void> {
  const listed =
    (kind: string) =>
    (_: string, { name }: { name: string }) =>
      steps.some((step) => step.kind === kind && step.name === name);
  const networks = filterEntries(all.networks, listed("network"));
  const volumes = filterEntries(all.volumes, listed("volume"));
  const keys = Object.keys(networks);
  if (keys.length + Object.keys(volumes).length === 0) return;
  const user = {
    image,
    scale: 0,
    ...(keys.length > 0 ? { networks: Object.fromEntries(keys.map((key) => [key, null])) } : { network_mode: "none" }),
    volumes: Object.keys(volumes).map((source) => ({ type: "volume", source, target: `/${source}` })),
  };
  const model = { name: host.project, networks, volumes, services: { "orchestrate-resources": user } };
  await runCompose(onModel(host.cli, model), ["create", "--pull=never"]);
}

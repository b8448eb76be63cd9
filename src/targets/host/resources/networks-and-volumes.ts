// The networks and volumes that services need. Compose creates them, so that they carry its labels.

import { listNetworks, listVolumes } from "#docker";
import type { Goal, History, NetworkDefinition, ResourceStep, Resources } from "#model";
import { COMPOSE_LABEL, currentRevision, manifestOf } from "#model";
import { mergedResources } from "#sources/compose/hash";
import { onModel, runCompose } from "#sources/compose/run";
import type { Host } from "#targets/shared/target";
import { filterEntries, refusal } from "#util";
import { networkDifference } from "./network-difference.ts";

export async function planResources(
  { engine, project }: Host,
  goals: readonly Goal[],
  history: History,
): Promise<ResourceStep[]> {
  const { networks, volumes } = mergedResources(goals.map((goal) => goal.workload));
  // A stored revision may be older than a network's definition, so only the files can change one.
  const fromFiles = goals.filter((goal) => !goal.pinned && !manifestOf(goal.workload));
  const declared = mergedResources(fromFiles.map((goal) => goal.workload)).networks;
  const deployed = goals
    .flatMap(({ workload }) => currentRevision(history.services[workload.name]) ?? [])
    .flatMap(({ workload }) => Object.values(workload.resources.networks ?? {}));
  const names = (all: Readonly<Record<string, { name: string }>>): string[] =>
    Object.values(all).map(({ name }) => name.replaceAll(".", "\\."));
  const [existing, present] = await Promise.all([
    listNetworks(engine, { name: names(networks).map((name) => `^${name}$`) }),
    names(volumes).length > 0 ? listVolumes(engine, { name: names(volumes) }) : [],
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
      const { name } = wanted;
      const before = deployed.find((network) => network.name === name);
      const difference = ours && declared[key] && networkDifference(declared[key], actual, before);
      if (!difference) return [];
      return [
        { kind: "network", name, action: "replace", cause: `${difference} changed; its containers stop meanwhile` },
      ];
    }),
    ...Object.values(volumes).flatMap((wanted) =>
      present.some(({ Name }) => Name === wanted.name) ? [] : missing("volume", wanted),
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
  const listed = (kind: string, name: string): boolean =>
    steps.some((step) => step.kind === kind && step.name === name);
  const networks = filterEntries(all.networks, (_, { name }) => listed("network", name));
  const volumes = filterEntries(all.volumes, (_, { name }) => listed("volume", name));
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

// A stored workload as a Compose file for a person to edit, and back.

import { existsSync } from "node:fs";
import { stringify } from "yaml";
import type { DockerCli } from "#docker";
import type { ComposeModel, Origin, Pace, ServiceDefinition, UpdateDefinition, Workload } from "#model";
import { declaredMounts, fileMounts } from "#model";
import { variableSecrets, withSensitive } from "#secrets/sensitive";
import { filterEntries, omit, refusal } from "#util";
import { allVariables, envFileValues, environmentFlags } from "./environment.ts";
import { LOCAL_KEYS } from "./hash.ts";
import { type Compose, readModel } from "./run.ts";
import { declare } from "./workloads.ts";

/** Compose's output has lost a stated `0s`. */
function withZeros(definition: ServiceDefinition, { strategy }: Workload): ServiceDefinition {
  const { deploy } = definition;
  const restored = (config: UpdateDefinition | undefined, { delayMs, monitorMs }: Pace): UpdateDefinition | undefined =>
    config && { ...config, ...(delayMs === 0 && { delay: "0s" }), ...(monitorMs === 0 && { monitor: "0s" }) };
  if (!deploy) return definition;
  return {
    ...definition,
    deploy: {
      ...deploy,
      update_config: restored(deploy.update_config, strategy.update),
      rollback_config: restored(deploy.rollback_config, strategy.rollback),
    },
  };
}

export function workloadYaml(workload: Workload, quote: (value: string) => string = (value) => value): string {
  const resources = filterEntries({ ...workload.resources }, (_, section) => Object.keys(section ?? {}).length > 0);
  const definition = { ...withZeros(omit(workload.definition, ...LOCAL_KEYS), workload), image: workload.image };
  const model = { services: { [workload.name]: definition }, ...resources };
  // 1.1 quotes `no` and `on`, which Compose would take for booleans.
  return stringify(model, (_, value) => (typeof value === "string" ? quote(value) : value), {
    version: "1.1",
    lineWidth: 0,
    aliasDuplicateObjects: false,
  });
}

export const editableText = (project: string, workload: Workload): string =>
  `# Service ${workload.name} of project ${project}, as it runs. Save to roll the change out; an empty file changes nothing.\n` +
  workloadYaml(workload, (value) => value.replaceAll("$", "$$$$"));

export async function parseEdited(
  cli: DockerCli,
  project: string,
  before: Workload,
  text: string,
  { directory }: Origin,
): Promise<Workload> {
  const place = existsSync(directory) ? { projectDirectory: directory } : {};
  const compose: Compose = { cli, input: text, flags: [`-p=${project}`, ...environmentFlags(place), "-f-"] };
  const config = async (...flags: string[]): Promise<ComposeModel> =>
    (await readModel(compose, ["--no-consistency", ...flags])).model;
  const [model, written, variables] = await Promise.all([
    config(),
    config("--no-interpolate").catch(() => undefined),
    allVariables(cli, place),
  ]);
  const { name } = before;
  const services = Object.keys(model.services ?? {});
  if (services.join() !== name) throw refusal(`The text must have the service ${name}, and no other.`);
  if (!model.services[name]?.image) throw refusal(`Service ${name}: image is missing.`);
  const { workload, hooks } = declare({ "x-revision-history-limit": before.historyLimit, ...model }, name, written);
  const [hook] = Object.values(hooks);
  if (hook) throw refusal(`Service ${name}: ${hook.key} can only come from the project's files.`);
  const sensitive = [...(before.sensitive ?? []), ...variableSecrets(variables)];
  const mounts = [...declaredMounts(workload), ...fileMounts(workload)].filter(({ writable }) => !writable);
  const sent = before.sent?.filter((one) =>
    mounts.some(({ source, target }) => source === one.source && target === one.target),
  );
  return {
    ...withSensitive(workload, sensitive, [...(before.fromEnvFiles ?? []), ...envFileValues(cli, variables)]),
    oneShot: undefined,
    hostHookKeys: before.hostHookKeys,
    ...(sent?.length && { sent }),
  };
}

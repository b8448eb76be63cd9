// Reads our settings from a Compose model.
import type { ComposeModel, HostHooks, Pace, ServiceDefinition, Strategy, UpdateDefinition } from "#model";
import { DEFAULT_DELAY_MS, DEFAULT_HISTORY_LIMIT } from "#model";
import { filterEntries } from "#util";
import { readAnalysis } from "./analysis.ts";
import { Section } from "./section.ts";

export interface ProjectSettings {
  readonly hooks: HostHooks;
  readonly historyLimit: number;
}

export function projectSettings(model: ComposeModel): ProjectSettings {
  const top = new Section(model, "", "the top level");
  return { hooks: top.deployHooks(), historyLimit: top.count("x-revision-history-limit") ?? DEFAULT_HISTORY_LIMIT };
}

export interface ServiceSettings {
  readonly strategy: Strategy;
  readonly hooks: HostHooks;
  readonly oneShot?: boolean;
  readonly historyLimit?: number;
}

/** `written` is the service before interpolation: a duration that only it has is zero. */
export function serviceSettings(
  name: string,
  definition: ServiceDefinition,
  written?: ServiceDefinition,
): ServiceSettings {
  const prefix = `Service ${name}: `;
  const service = new Section(definition, prefix, "a service");
  const deploy = new Section(definition.deploy, `${prefix}deploy.`, "deploy");
  const update = new Section(
    definition.deploy?.update_config,
    `${prefix}deploy.update_config.`,
    "deploy.update_config",
  );
  const rollback = new Section(definition.deploy?.rollback_config, `${prefix}deploy.rollback_config.`);
  const pace = (section: Section, asWritten: UpdateDefinition | undefined): Pace => ({
    parallelism: section.count("parallelism"),
    delayMs: section.duration("delay") ?? (asWritten?.delay === undefined ? DEFAULT_DELAY_MS : 0),
    monitorMs: section.duration("monitor") ?? (asWritten?.monitor === undefined ? undefined : 0),
    order: section.choice("order", "start-first", "stop-first"),
  });
  const ratio = (section: Section): number | undefined =>
    section.read("max_failure_ratio", "between 0 and 1", (value) =>
      Number(value) >= 0 && Number(value) <= 1 ? Number(value) : undefined,
    );
  rollback.choice("failure_action", "pause", "rollback", "continue");
  ratio(rollback);
  service.duration("stop_grace_period");

  const hooks = {
    ...deploy.deployHooks(),
    healthcheck: update.hostCommand("x-healthcheck-host-command"),
    preStop: update.hostCommand("x-pre-stop-host-command"),
    postStop: update.hostCommand("x-post-stop-host-command"),
  };
  const preStopScript = update.script("x-pre-stop-command");
  return {
    hooks: filterEntries(hooks, (_, hook) => hook !== undefined),
    oneShot: service.flag("x-one-shot"),
    historyLimit: service.count("x-revision-history-limit"),
    strategy: {
      update: pace(update, written?.deploy?.update_config),
      rollback: pace(rollback, written?.deploy?.rollback_config),
      onFailure: update.choice("failure_action", "pause", "rollback", "continue") ?? "pause",
      maxFailureRatio: ratio(update) ?? 0,
      upForMs: update.duration("x-healthcheck-wait"),
      afterReadyMs: update.duration("x-wait-after-healthy"),
      preStopScript,
      ...readAnalysis(update, "x-", `${prefix}deploy.update_config.`),
    },
  };
}

/** Whether the service could have a `0s` that Compose's output has lost. */
export const mayHideZero = ({ deploy }: ServiceDefinition): boolean =>
  [deploy?.update_config, deploy?.rollback_config].some(
    (pace) => pace && (pace.delay === undefined || pace.monitor === undefined),
  );

/** The definition without its host commands, which history must not hold. */
export function withoutHostCommands(definition: ServiceDefinition): ServiceDefinition {
  const { deploy } = definition;
  const clean = (section: Readonly<Record<string, unknown>>): Record<string, unknown> =>
    filterEntries(section, (key) => !/^x-.*-host-command/.test(key));
  if (!deploy) return definition;
  return {
    ...definition,
    deploy: { ...clean(deploy), ...(deploy.update_config && { update_config: clean(deploy.update_config) }) },
  };
}

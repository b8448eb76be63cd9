// Reads our settings from a Compose model. Compose lets most bad values through, so they are checked here.
import { distance } from "fastest-levenshtein";
import type { ComposeModel, HostCommand, HostHooks, Pace, ServiceDefinition, Strategy, UpdateDefinition } from "#model";
import { DEFAULT_DELAY_MS, DEFAULT_HISTORY_LIMIT, HOOK_FIELDS } from "#model";
import { checkTemplate, filterEntries, parseDuration, refusal } from "#util";

const withDetached = (...keys: string[]): string[] => keys.flatMap((key) => [key, `${key}-detached`]);
const DEPLOY_HOOKS = withDetached("x-pre-deploy-host-command", "x-post-deploy-host-command");
const OUR_KEYS = {
  "the top level": [...DEPLOY_HOOKS, "x-revision-history-limit"],
  "a service": ["x-one-shot", "x-revision-history-limit"],
  deploy: DEPLOY_HOOKS,
  "deploy.update_config": [
    ...withDetached("x-pre-stop-host-command", "x-post-stop-host-command"),
    "x-pre-stop-command",
    "x-healthcheck-host-command",
    "x-healthcheck-wait",
    "x-wait-after-healthy",
  ],
};
const TYPO_DISTANCE = 2;

/** One mapping of the model, with its place for messages. */
export class Section {
  constructor(
    private readonly values: Readonly<Record<string, unknown>> = {},
    private readonly prefix: string,
    level?: keyof typeof OUR_KEYS,
  ) {
    if (level) for (const key of Object.keys(values)) this.checkSpelling(key, OUR_KEYS[level]);
  }

  private checkSpelling(key: string, allowed: readonly string[]): void {
    // A mapping is the user's own, such as an anchor: none of our keys takes one.
    if (!key.startsWith("x-") || allowed.includes(key) || typeof this.values[key] === "object") return;
    const gap = (other: string): number => distance(key.toLowerCase().replaceAll("_", "-"), other);
    const [closest] = allowed.toSorted((a, b) => gap(a) - gap(b));
    if (closest && gap(closest) <= TYPO_DISTANCE)
      throw refusal(`${this.prefix}${key} is not a setting.`, `Did you mean ${closest}?`);
    const levels = Object.entries(OUR_KEYS).flatMap(([level, keys]) => (keys.includes(key) ? level : []));
    // At the top level it may be a scalar anchor that the right place refers to.
    if (levels.length > 0 && this.prefix)
      throw refusal(`${this.prefix}${key} has no effect there.`, `It belongs under ${levels.join(" or ")}.`);
  }

  /** For a mapping that is ours alone. */
  refuseOthers(allowed: readonly string[]): void {
    const key = Object.keys(this.values).find((one) => !allowed.includes(one));
    if (key === undefined) return;
    const [closest = ""] = allowed.toSorted((a, b) => distance(key, a) - distance(key, b));
    const near = distance(key, closest) <= TYPO_DISTANCE;
    throw refusal(
      `${this.prefix}${key} is not a setting.`,
      near ? `Did you mean ${closest}?` : `The settings are: ${allowed.join(", ")}.`,
    );
  }

  read<T>(key: string, expected: string, convert: (value: unknown) => T | undefined): T | undefined {
    const value = this.values[key];
    if (value === undefined || value === null) return undefined;
    const converted = convert(value);
    if (converted === undefined)
      throw refusal(`${this.prefix}${key} must be ${expected}, not ${JSON.stringify(value)}.`);
    return converted;
  }

  choice<T extends string>(key: string, ...choices: T[]): T | undefined {
    return this.read(key, `one of ${choices.join(", ")}`, (value) => choices.find((choice) => choice === value));
  }

  // An interpolated value is always a string.
  flag(key: string): boolean | undefined {
    return this.read(key, "true or false", (value) =>
      /^(true|false)$/i.test(String(value)) ? /true/i.test(String(value)) : undefined,
    );
  }

  count(key: string): number | undefined {
    return this.read(key, "a whole number, 0 or more", (value) =>
      /^\d{1,9}$/.test(String(value)) ? Number(value) : undefined,
    );
  }

  duration(key: string): number | undefined {
    return this.read(key, "a duration such as 500ms or 1m30s", (value) => parseDuration(String(value)));
  }

  script(key: string): string | undefined {
    const script = this.read(key, "a script", (value) => (typeof value === "string" ? value : undefined));
    return script?.replaceAll("\r\n", "\n") || undefined;
  }

  hostCommand(key: string): HostCommand | undefined {
    const script = this.script(key);
    const detached = this.flag(`${key}-detached`) ?? false;
    if (script === undefined) return undefined;
    checkTemplate(script, HOOK_FIELDS, `${this.prefix}${key}`);
    return { key, script, detached };
  }

  deployHooks(): HostHooks {
    return {
      preDeploy: this.hostCommand("x-pre-deploy-host-command"),
      postDeploy: this.hostCommand("x-post-deploy-host-command"),
    };
  }
}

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

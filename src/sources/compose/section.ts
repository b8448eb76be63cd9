// Reads one mapping of our settings. Compose lets most bad values through, so they are checked here.

import { distance } from "fastest-levenshtein";
import { HOOK_FIELDS, type HostCommand, type HostHooks } from "#model";
import { checkTemplate, isRecord, parseDuration, refusal } from "#util";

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
    ...["x-trial", "x-retry-on-old", "x-verify", "x-canary"],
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
    // A mapping or a list is the user's own, such as an anchor, unless it has a canary's steps.
    const value = this.values[key];
    const ours = typeof value !== "object" || (Array.isArray(value) && isRecord(value[0]) && "share" in value[0]);
    if (!key.startsWith("x-") || allowed.includes(key) || !ours) return;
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

import { COMPOSE_LABEL, type ComposeModel, type Labels, type ServiceDefinition } from "#model";
import { filterEntries, refusal, unique } from "#util";
import type { Mode } from "../gateway/configuration.ts";
import { type Discovery, modeOfScheme } from "./proxy.ts";
import { TRAEFIK } from "./traefik.ts";

const TRAEFIK_LABEL = /^traefik\./i;
const normalize = (name: string): string => (name.match(/[\p{L}\p{N}]+/gu) ?? []).join("-");

/** How Traefik routes to a service, if it does. `defaultPort` is the one that it picks with no port label. */
export function traefikRouting(model: ComposeModel, service: string, defaultPort?: number): Discovery | undefined {
  const all = model.services[service]?.labels ?? {};
  const labels = filterEntries(all, (key) => TRAEFIK_LABEL.test(key));
  const keys = Object.keys(labels);
  const label = (name: string): string | undefined =>
    labels[keys.find((key) => key.toLowerCase() === `traefik.${name}`.toLowerCase()) ?? ""];
  const named = (group: string): string[] =>
    unique(
      keys.filter((key) => key.toLowerCase().startsWith(`traefik.${group}.`)).map((key) => key.split(".")[3] ?? ""),
    );
  const uses = (protocol: string): boolean =>
    named(`${protocol}.routers`).length + named(`${protocol}.services`).length > 0;

  const provider = dockerProvider(model, service);
  const routedByDefault = provider && provider.get("exposedbydefault") !== "false" && defaultPort !== undefined;
  if (/^(f|false|0)$/i.test(label("enable") ?? "") || (keys.length === 0 && !routedByDefault)) return undefined;
  if (uses("udp")) throw refusal(`Traefik sends UDP to ${service}, and a gateway carries only TCP and HTTP.`);

  const defaultName = normalize(`${service}-${model.name}`);
  const orDefault = (names: string[]): string[] => (names.length > 0 ? names : [defaultName]);
  const defaults: Record<string, string> = {};
  const notes: string[] = [];
  const modes = new Map<number, Mode>();
  const protocols = uses("tcp") ? ["tcp", ...(uses("http") ? ["http"] : [])] : ["http"];
  for (const protocol of protocols) {
    for (const name of orDefault(named(`${protocol}.services`))) {
      const server = `${protocol}.services.${name}.loadbalancer.server`;
      if (label(`${server}.url`)) continue;
      const port = Number(label(`${server}.port`) ?? defaultPort);
      if (!port) throw refusal(`No label tells which port of ${service} Traefik uses.`, "Name it with --port TARGET.");
      if (!label(`${server}.port`)) defaults[`traefik.${server}.port`] = String(port);
      modes.set(port, protocol === "http" ? modeOfScheme(label(`${server}.scheme`)) : "tcp");
    }
  }
  const hasRouter =
    protocols.includes("http") && (named("http.routers").length > 0 || named("http.services").length < 2);
  for (const name of hasRouter ? orDefault(named("http.routers")) : []) {
    if (label(`http.routers.${name}.rule`)) continue;
    const containerLabels = { ...all, [COMPOSE_LABEL.service]: service, [COMPOSE_LABEL.project]: model.name };
    const rule = defaultRule(provider?.get("defaultrule"), defaultName, containerLabels);
    const key = `traefik.http.routers.${name}.rule`;
    if (!rule) {
      throw refusal(
        `Traefik's defaultRule would give the gateway another rule than ${service}.`,
        `Add the label ${key} to ${service}, and run this again.`,
      );
    }
    defaults[key] = rule;
    if (!provider) notes.push(`Check the new label ${key}: it assumes that Traefik's defaultRule is not set.`);
  }
  const sticky = keys.some((key) => /\.loadbalancer\.sticky\b/i.test(key) && labels[key] !== "false");
  return { proxy: "Traefik", marks: { labels: TRAEFIK_LABEL }, defaults: { labels: defaults }, modes, sticky, notes };
}

/**
 * The key of the network on which Traefik is to reach a gateway that is on `networks`. Left to itself, it might pick
 * the gateway's own. Undefined where Traefik has been told already, or where that may be so.
 */
export function networkForTraefik(
  model: ComposeModel,
  service: string,
  networks: readonly string[],
): string | undefined {
  if (networks.length === 1) return networks[0];
  if (dockerProvider(model, service)?.has("network")) return undefined;
  const own = Object.values(model.services).find(({ image }) => TRAEFIK.runs({ image }));
  const shared = networks.filter((key) => (own ? key in (own.networks ?? {}) : model.networks?.[key]?.external));
  return own || shared.length === 1 ? shared[0] : undefined;
}

/** The Docker provider's options, where the project's Traefik takes them from flags or variables. */
function dockerProvider(model: ComposeModel, except: string): ReadonlyMap<string, string> | undefined {
  const settingsOf = ({ command, environment = {} }: ServiceDefinition): string[] => [
    ...(Array.isArray(command) ? command.map(String) : []),
    ...Object.entries(environment).map(([key, value]) => `${key}=${value}`),
  ];
  const options = Object.entries(model.services)
    .flatMap(([name, definition]) => (name === except ? [] : settingsOf(definition)))
    .map((setting) => /^(?:--|traefik_)providers[._]docker(?:[._]([\w.]+))?(?:=(.*))?$/is.exec(setting))
    .filter((match) => match !== null)
    .map(([, key = "", value = ""]) => [key.toLowerCase(), value] as const);
  return options.length > 0 ? new Map(options) : undefined;
}

/** Undefined for a template with more than the name and labels in it. */
function defaultRule(template: string | undefined, name: string, labels: Labels): string | undefined {
  const rule = (template ?? "Host(`{{ .Name }}`)")
    .replace(/\{\{\s*(?:normalize\s+)?\.Name\s*\}\}/g, () => name)
    .replace(/\{\{\s*index\s+\.Labels\s+"([^"]+)"\s*\}\}/g, (_, key: string) => labels[key] ?? "");
  return rule.includes("{{") ? undefined : rule;
}

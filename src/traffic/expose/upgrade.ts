// Turns the gateway file of the first release, with what the user changed in it, into settings.

import { type ComposeModel, LABEL } from "#model";
import { digest, filterEntries, mapValues, omit, same, unique } from "#util";
import { DEFAULT_TUNING } from "../gateway/configuration.ts";
import { gatewayName } from "../gateway/layout.ts";
import { DEFAULT_IMAGE, followingDefault } from "../gateway/service.ts";
import type { RawSettings } from "../gateway/settings.ts";
import { asList } from "./gateway-file.ts";

/** The starts of the digests of the lines that that release wrote into every configuration. */
const OWN_LINES = new Set(
  `563996 8eec9b 44fb9c d9085c 2a3c83 c7690b d2cdfd 9bba44 297abd 877758 8fe392 b13daa 99d56b e0ee8f 17ab4e
  2de6f2 acbe45 d3c57f dc3768 9153af 91fa43 d6d8d9 a326cb 953e30 4de4e8 fdd57c 26871e 8ba7a8 d4b683`.split(/\s+/),
);
const OWN_PATTERN =
  /^(#|mode |bind :\d+$|bind :::\d+ v6only$|default_backend replicas_\d+$|server (wait|successor) |server-template pin )/;
const OWN_SECTION = /^(frontend (health|successor_\d+)|resolvers docker)$/;
const HEADING =
  /^(global|defaults|frontend|backend|listen|resolvers|userlist|peers|cache|ring|http-errors|mailers|log-forward|crt-store)\b/;
const TEMPLATE = /^server-template dns (\d+) \S+ (.*)/;
const TEMPLATE_OPTIONS =
  /resolvers docker|resolve-prefer ipv4|init-addr none|\bcheck observe layer4 error-limit 1 on-error mark-down/g;
/** The keys of the service that are generated now, or are settings of their own. */
const OWN_KEYS = ["image", "ports", "labels", "entrypoint", "configs", "networks", "profiles", "healthcheck"];
const OWN_VALUES: RawSettings = {
  user: "99:99",
  cap_drop: ["ALL"],
  sysctls: { "net.ipv4.ip_unprivileged_port_start": "0" },
  restart: "unless-stopped",
  stop_signal: "SIGUSR1",
  deploy: { mode: "global", endpoint_mode: "dnsrr" },
};

function settingsIn(configuration: string): RawSettings {
  const [modes, sections, proxies]: [Record<string, string>, Record<string, string>, string[]] = [{}, {}, []];
  let [heading, slots] = ["", DEFAULT_TUNING.maxReplicas];
  const keep = (line: string): void => {
    sections[heading] = `${sections[heading] ?? ""}${line}\n`;
  };
  for (const line of configuration.split("\n").map((text) => text.trim())) {
    const port = /^frontend port_(\d+)/.exec(heading)?.[1];
    const [, count, options = ""] = TEMPLATE.exec(line) ?? [];
    const trusted = /^acl proxy src ([^#-]+)(#|$)/.exec(line)?.[1];
    if (HEADING.test(line)) heading = line;
    else if (port && line.startsWith("mode ")) modes[port] = line.slice(5);
    else if (trusted) proxies.push(...trusted.trim().split(/\s+/));
    else if (count) {
      slots = Math.max(slots, Number(count));
      const more = options.replace(TEMPLATE_OPTIONS, "").trim();
      if (more) keep(`default-server ${more}`);
    } else if (line && !OWN_SECTION.test(heading)) {
      const generated = /^(global|defaults)$|^(frontend port|backend replicas)_\d+$/.test(heading);
      if (!generated || !(OWN_PATTERN.test(line) || OWN_LINES.has(digest(line).slice(0, 6)))) keep(line);
    }
  }
  return {
    mode: modes,
    ...(proxies.length > 0 && { trusted_proxies: unique(proxies) }),
    ...(slots > DEFAULT_TUNING.maxReplicas && { max_replicas: slots }),
    ...(Object.keys(sections).length > 0 && { haproxy: sections }),
  };
}

export interface Upgrade {
  readonly settings: RawSettings;
  /** What the user added to the file beside the gateway, by top-level key. */
  readonly topLevel: Readonly<Record<string, object>>;
}

/** `file` is the old file's data, or the whole model. `networks` are the service's own. */
export function upgraded(file: ComposeModel, service: string, networks: readonly string[]): Upgrade {
  const name = gatewayName(service);
  const gateway = file.services[name] ?? {};
  const own = [name, `${name}-script`];
  const fromText = settingsIn(file.configs?.[name]?.content ?? "");
  const configs = (gateway.configs ?? []).filter(({ source }) => !own.includes(source));
  const attached = Array.isArray(gateway.networks)
    ? gateway.networks.filter((key) => !networks.includes(key))
    : gateway.networks;
  const more = {
    ...filterEntries(gateway, (key, value) => !OWN_KEYS.includes(key) && !same(value, OWN_VALUES[key])),
    ...(configs.length > 0 && { configs }),
    ...(Object.keys(attached ?? {}).length > 0 && { networks: attached }),
    // A line of the user's may name a host outside Docker.
    ...(/^(server|log) /m.test(Object.values(fromText.haproxy ?? {}).join("")) && { dns: gateway.dns ?? [] }),
  };
  const labels = asList(gateway.labels).filter((label) => !label.startsWith(`${LABEL.gatewayFor}=`));
  const rest = mapValues(omit(file, "name"), (entries) => omit(Object(entries), ...own));
  return {
    settings: {
      ...(gateway.ports?.length && { ports: gateway.ports }),
      ...fromText,
      ...(followingDefault(gateway.image) !== DEFAULT_IMAGE && { image: gateway.image }),
      ...(labels.length > 0 && { labels }),
      ...(Object.keys(more).length > 0 && { service: more }),
    },
    topLevel: filterEntries(rest, (_, entries) => Object.keys(entries).length > 0),
  };
}

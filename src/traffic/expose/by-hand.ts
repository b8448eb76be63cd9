// What `expose` prints for a file that it cannot edit with certainty.

import { stringify } from "yaml";
import type { PortDefinition } from "#model";
import { mapStrings } from "#secrets/sensitive";
import { filterEntries, mapValues } from "#util";
import { gatewayName } from "../gateway/layout.ts";
import { parsePort, SETTINGS_KEY } from "../gateway/settings.ts";
import type { MarkedSection } from "../proxies/proxy.ts";
import { TRAEFIK } from "../proxies/traefik.ts";
import { isEdgePort } from "./domains.ts";
import { addedPorts, type Exposure, filledLists, modesOf, proxyDefaults, settingChanges } from "./exposure.ts";
import { asList, escapeVariables } from "./gateway-file.ts";

export function instructions(exposure: Exposure): string {
  const { service, definition, marks, found, wiring, outdated, had } = exposure;
  const marked = (section: MarkedSection): string[] =>
    asList(
      mapValues(
        filterEntries(definition[section], (key) => marks[section].some((mark) => mark.test(key))),
        (value) => escapeVariables(value ?? ""),
      ),
    );
  const ports = [...(definition.ports ?? []).map(shortSyntax), ...addedPorts(exposure)].filter(
    (entry) => !exposure.domainPort || !isEdgePort(entry),
  );
  const settings = {
    ...(outdated && mapStrings(had, escapeVariables)),
    ...filledLists({ ports }),
    ...settingChanges(
      exposure,
      modesOf(exposure),
      ports.flatMap((entry) => parsePort(entry)?.targets),
    ),
    ...filledLists({
      labels: [...proxyDefaults(exposure, "labels"), ...marked("labels")],
      environment: [...proxyDefaults(exposure, "environment"), ...marked("environment")],
    }),
  };
  const steps = [
    outdated &&
      `Remove the service ${gatewayName(service)}, its configs, and any file and include that hold only those.`,
    definition.ports?.length && `Take the ports off ${service}.`,
    ...found.map(
      ({ proxy }) =>
        `Take off ${service} what it says to ${proxy}${proxy === TRAEFIK.name ? ", and give it the label traefik.enable=false" : ""}.`,
    ),
    `Give ${service} the lines below, in a place that no other service copies.`,
    ...Object.entries(wiring.links).map(([caller, links]) => `Add to ${caller}:  links: [${links.join(", ")}]`),
  ].filter(Boolean);
  const lines = stringify({ [SETTINGS_KEY]: settings }, { lineWidth: 0, compat: "yaml-1.1" });
  return `${[...steps, `Run \`docker orchestrate expose ${service}\` again.`].map((step, index) => `# ${index + 1}. ${step}\n`).join("")}\n${lines}`;
}

function shortSyntax({ host_ip, published = "", target }: PortDefinition): string {
  const address = host_ip?.includes(":") ? `[${host_ip}]` : host_ip;
  return `${address ? `${address}:${published}:` : published && `${published}:`}${target}`;
}

import type { ComposeModel, ServiceDefinition } from "#model";
import { gatewayName } from "../gateway/layout.ts";
import { isNginx, portsUsed } from "../proxies/nginx.ts";

/** A file that is mounted into a service. */
export interface MountedText {
  readonly service: string;
  readonly text: string;
}

export interface NginxClients {
  /** The nginx services that proxy to the service by name. */
  readonly proxies: readonly string[];
  /** The ports that they use. */
  readonly ports: readonly number[];
  readonly notes: readonly string[];
}

export const networksOf = (service: ServiceDefinition): string[] => Object.keys(service.networks ?? { default: null });

export function nginxClients(model: ComposeModel, service: string, mounted: readonly MountedText[]): NginxClients {
  const networks = networksOf(model.services[service] ?? {});
  const found: { proxies: string[]; ports: number[]; notes: string[] } = { proxies: [], ports: [], notes: [] };
  for (const [name, definition] of Object.entries(model.services)) {
    if (name === service || !networksOf(definition).some((network) => networks.includes(network))) continue;
    if (!isNginx({ image: definition.image, command: name })) continue;
    const text = [
      ...(definition.configs ?? []).map(({ source }) => model.configs?.[source]?.content ?? ""),
      ...mounted.filter((file) => file.service === name).map((file) => file.text),
    ]
      .join("\n")
      .replace(/#.*/g, "");
    const ports = portsUsed(text, service);
    found.ports.push(...ports);
    if (ports.length > 0) found.proxies.push(name);
    else if (!/_pass\s/.test(text) || /_pass\s.*\$/.test(text)) {
      const gateway = gatewayName(service);
      found.notes.push(
        `If ${name} proxies to ${service}, send it to the gateway: add "links: [${gateway}:${service}]" to ${name}, ` +
          `or change "proxy_pass http://${service}:PORT" to "proxy_pass http://${gateway}:PORT".`,
      );
    }
  }
  return found;
}

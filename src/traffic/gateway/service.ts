import { type FileDefinition, LABEL, type Labels, type ServiceDefinition } from "#model";
import { refusal } from "#util";
import { haproxyConfiguration, type Route, type Routing } from "./configuration.ts";
import { CONFIG_PATH, gatewayName, OWN_PORT, SCRIPT_PATH } from "./layout.ts";
import { READINESS_SCRIPT } from "./readiness.ts";
import { PINNING_SCRIPT } from "./script.ts";

export const DEFAULT_IMAGE = "haproxy:3.2.9-alpine";

export interface GatewayPort {
  readonly target: number;
  /** The gateway's own port. The same as `target`, unless given. */
  readonly listen?: number;
  /** The host's port: "" lets the engine pick one, and with none the port is for other containers only. */
  readonly published?: string;
  readonly host_ip?: string;
  readonly mode: Route["mode"];
}

/** `dnsName` is the service's name, unless given. */
export interface GatewaySpec extends Partial<Omit<Routing, "routes">> {
  readonly service: string;
  readonly ports: readonly GatewayPort[];
  readonly networks: readonly string[];
  readonly labels?: Labels;
  readonly image?: string;
  readonly profiles?: readonly string[];
}

/** A part of a resolved model: `$` is plain text, and must be doubled on the way into a Compose file. */
export interface Gateway {
  readonly name: string;
  readonly service: ServiceDefinition;
  readonly configs: Readonly<Record<string, FileDefinition>>;
}

export function defineGateway(spec: GatewaySpec): Gateway {
  const name = gatewayName(spec.service);
  const routes = spec.ports.map(({ target, listen = target, mode }) => ({ listen, target, mode }));
  const taken = routes.find(({ listen }) => Object.values<number>(OWN_PORT).includes(listen));
  if (taken) throw refusal(`The gateway uses port ${taken.listen} itself.`, `Have ${spec.service} listen on another.`);
  const ports = spec.ports
    .filter(({ published }) => published !== undefined)
    .map(({ target, listen = target, published, host_ip }) => ({
      target: listen,
      ...(published && { published }),
      ...(host_ip && { host_ip }),
    }));
  const service: ServiceDefinition = {
    image: spec.image ?? DEFAULT_IMAGE,
    ...(spec.profiles?.length && { profiles: spec.profiles }),
    ...(ports.length > 0 && { ports }),
    labels: { [LABEL.gatewayFor]: spec.service, ...spec.labels },
    networks: Object.fromEntries(spec.networks.map((network) => [network, {}])),
    entrypoint: ["haproxy", "-W", "-db", "-S", `127.0.0.1:${OWN_PORT.runtimeApi}`, "-f", CONFIG_PATH],
    configs: [
      { source: name, target: CONFIG_PATH },
      { source: `${name}-script`, target: SCRIPT_PATH },
    ],
    user: "99:99",
    cap_drop: ["ALL"],
    ...(routes.some(({ listen }) => listen < 1024) && { sysctls: { "net.ipv4.ip_unprivileged_port_start": "0" } }),
    restart: "unless-stopped",
    stop_signal: "SIGUSR1",
    healthcheck: {
      // -Y off: the Docker CLI can put a proxy into every container's environment.
      test: ["CMD", "wget", "-q", "-Y", "off", "-O", "/dev/null", `http://127.0.0.1:${OWN_PORT.health}/`],
      interval: "2s",
    },
  };
  const script = PINNING_SCRIPT + (spec.reporting?.length ? READINESS_SCRIPT : "");
  const content = haproxyConfiguration({ ...spec, dnsName: spec.dnsName ?? spec.service, routes });
  return { name, service, configs: { [name]: { content }, [`${name}-script`]: { content: script } } };
}

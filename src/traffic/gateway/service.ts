// A gateway as a Compose service, for a service of the user's files and for a Kubernetes Service alike.
import { type FileDefinition, LABEL, type ServiceDefinition } from "#model";
import { refusal } from "#util";
import { haproxyConfiguration, type Routing } from "./configuration.ts";
import { CONFIG_PATH, gatewayName, MAKE_STATE_FILES, OWN_PORT, PEERS_PATH, SCRIPT_PATH } from "./layout.ts";

/** The tag of a line, so that a pull brings its fixes. */
export const DEFAULT_IMAGE = "haproxy:3.2-alpine";

/** The image that a gateway had, unless that is one release of the default line. */
export const followingDefault = (image: string = DEFAULT_IMAGE): string =>
  /^haproxy:3\.2\.\d+-alpine$/.test(image) ? DEFAULT_IMAGE : image;

export interface Gateway {
  readonly name: string;
  /** Without its ports and networks. */
  readonly service: ServiceDefinition;
  readonly configs: Readonly<Record<string, FileDefinition>>;
}

/**
 * What comes through a published port has an address from elsewhere, or that of the network's router.
 *
 * A worker that stops answers what is still sent to it, since none follows.
 * Idle connections outlive a reload, but must not hold up a stop. So HAProxy is ended once it has no connection of its
 * own making, which is one from a port above 0x8000.
 */
const START = `ip route | awk '/ via / { print $3, "router" } / src / { print $1, "neighbour" }' >${PEERS_PATH}; ${MAKE_STATE_FILES}
haproxy -W -db -S 127.0.0.1:${OWN_PORT.runtimeApi} -f ${CONFIG_PATH} &
trap 'echo "@1 disable server successor/next; quit" | timeout 1 nc 127.0.0.1 ${OWN_PORT.runtimeApi}; kill -USR1 $!; while sleep 0.1; grep -qE ":[89A-E]... [^ ]+ 01 " /proc/net/tcp; do :; done; sleep 0.1; kill $! 2>&-; exit 0' TERM USR1; wait $!
`;

export function defineGateway(service: string, image: string, routing: Routing): Gateway {
  const { script } = routing;
  const name = gatewayName(service);
  const taken = routing.routes.find(
    ({ listen, certificate }) => Object.values<number>(OWN_PORT).includes(listen) && !certificate,
  );
  if (taken) throw refusal(`The gateway uses port ${taken.listen} itself.`, `Have ${service} listen on another.`);
  const privileged = routing.routes.some(({ listen }) => listen < 1024);
  return {
    name,
    service: {
      image,
      labels: { [LABEL.gatewayFor]: service },
      entrypoint: ["sh", "-c"],
      command: [START],
      configs: [
        { source: name, target: CONFIG_PATH },
        ...(script ? [{ source: `${name}-script`, target: SCRIPT_PATH }] : []),
      ],
      // Docker passes a name that it does not know on, and the answer could be a stranger's address. Given its own, it does not.
      dns: ["127.0.0.11"],
      user: "99:99",
      cap_drop: ["ALL"],
      ...(privileged && { sysctls: { "net.ipv4.ip_unprivileged_port_start": "0" } }),
      restart: "unless-stopped",

      healthcheck: {
        // -Y off: the Docker CLI can put a proxy into every container's environment.
        test: ["CMD", "wget", "-q", "-Y", "off", "-O", "/dev/null", `http://127.0.0.1:${OWN_PORT.health}/`],
        interval: "2s",
      },
    },
    configs: {
      [name]: { content: haproxyConfiguration(routing) },
      ...(script && { [`${name}-script`]: { content: script } }),
    },
  };
}

// The sandbox makes a pod's HTTP and TCP probes, so that the app's image needs no tools.
import { type Handler, joinsSandbox, networkProbes, type Pod, type Probe, type ServiceDefinition } from "#model";
import { READINESS_PORT } from "#traffic/gateway/layout";
import { INSTALL_WRAPPER } from "./exec-probes.ts";
import { grpcHealthScript } from "./grpc-probe.ts";

export type NetworkHandler = Extract<Handler, { port: number }>;

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** A shell command that fails, and says why, unless the pod answers. */
export function networkCheck(handler: NetworkHandler, timeoutMs: number): string {
  const { port, kind } = handler;
  const seconds = Math.ceil(timeoutMs / 1000);
  // The pod's own address, not loopback: a server that only listens there cannot be reached by a Service.
  const host = handler.host ?? '"$POD_HOST"';
  if (kind === "tcp")
    return `{ nc -w ${seconds} ${host} ${port} -e true || { echo "port ${port} is closed"; false; }; }`;
  if (kind === "grpc")
    return `{ timeout ${seconds} nc ${host} ${port} -e sh -c ${quoted(grpcHealthScript(handler.service))} || { echo "gRPC on port ${port} is not serving"; false; }; }`;
  const headers = handler.headers.map((header) => ` --header ${quoted(header)}`).join("");
  const path = handler.path.replace(/[^!-~]/gu, encodeURIComponent);
  const flags = `-S -q -Y off -U kube-probe -O /dev/null${kind === "https" ? " --no-check-certificate" : ""}`;
  // The first status counts: a redirect is a success, wherever it leads. Some builds of wget crash on -T.
  const reply = `$(timeout ${seconds} wget ${flags}${headers} ${kind}://${host}:${port}${quoted(path)} 2>&1 | grep -m1 -e HTTP/ -e '^wget: [cde]')`;
  return `{ reply=${reply}; case $reply in *HTTP/1.?\\ [23]*) ;; *) echo GET ${quoted(path)} on port ${port}: \${reply:-no answer in ${seconds}s}; false ;; esac; }`;
}

/** A pod's address can change when its container restarts, so it is looked up each time. */
const FIND_POD = `: "\${POD_HOST:=$(if [ -z "$POD_NAME" ]; then hostname -i | cut -d' ' -f1; else timeout 2 nslookup -type=a "$POD_NAME." | sed -n 's/^Address: \\([0-9.]*\\)$/\\1/p'; fi)}"`;

export const inSandbox = (script: string): string[] => ["sh", "-c", `${FIND_POD}; ${script}`];

/** The engine counts failures too, but a gateway cannot ask the engine. Before a first success there is no count. */
const recording = (check: string, failures: number): string =>
  `cd /tmp; if ${check}; then : >_.unready; : >failures; else [ -e failures ] && echo >>failures && [ $(wc -l <failures) -lt ${failures} ] || [ -s _.unready ] || echo "$POD_ALIAS" >_.unready; exit 1; fi`;

/** Answers one gateway. After a restart the last verdict is that of the container before, so it may ask for a fresh one. */
const report = (check: string): string =>
  `read question; if grep -qs . /tmp/*.unready; then echo "$POD_ALIAS unready"; elif [ "$question" = fresh ]; then { ! grep -qs . /tmp/*.count && ${FIND_POD} && ${check || "true"}; } >/dev/null 2>&1 || echo "$POD_ALIAS starting"; fi`;

const REPORTER = `exec nc -ll -p ${READINESS_PORT} -e sh -c "$0"`;

/** It needs a writable /tmp. `alias` names the pod to gateways, and finds one whose network it does not hold. */
export function sandboxDefinition(
  pod: Pod,
  hostNetwork: boolean,
  alias: string,
  execProbes: boolean,
): ServiceDefinition {
  const reporter = execProbes ? `${INSTALL_WRAPPER}; ${REPORTER}` : REPORTER;
  const probes = networkProbes(pod);
  const least = (of: (probe: Probe) => number): number => Math.min(...probes.map(of));
  const retries = least(({ failures }) => failures);
  const check = probes.map(({ handler, timeoutMs }) => networkCheck(handler as NetworkHandler, timeoutMs)).join(" && ");
  const healthcheck = {
    test: ["CMD", ...inSandbox(recording(check, retries))],
    interval: `${least(({ periodMs }) => periodMs)}ms`,
    timeout: `${probes.reduce((sum, { timeoutMs }) => sum + timeoutMs, 4000)}ms`,
    retries,
  };
  return {
    image: pod.toolsImage,
    entrypoint:
      (probes.length > 0 || execProbes) && !hostNetwork
        ? ["sh", "-c", reporter, report(check)]
        : ["sleep", "2147483647"],
    environment: hostNetwork
      ? { POD_HOST: "127.0.0.1" }
      : { POD_ALIAS: alias, POD_NAME: joinsSandbox(pod) ? null : alias },
    user: "99:99",
    cap_drop: ["ALL"],
    security_opt: ["no-new-privileges=true"],
    read_only: true,
    restart: "unless-stopped",
    stop_signal: "SIGKILL",
    healthcheck: probes.length > 0 ? healthcheck : undefined,
  };
}

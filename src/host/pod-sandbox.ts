// The sandbox holds a pod's network, and makes its HTTP and TCP probes, so that the app's image needs no tools.
import { READINESS_PORT } from "../gateway/layout.ts";
import type { ServiceDefinition } from "../model/definition.ts";
import { type Handler, networkProbes, type Pod, type Probe } from "../model/pod.ts";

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
  const headers = handler.headers.map((header) => ` --header ${quoted(header)}`).join("");
  const path = handler.path.replace(/[^!-~]/gu, encodeURIComponent);
  const flags = `-S -q -Y off -U kube-probe -O /dev/null${kind === "https" ? " --no-check-certificate" : ""}`;
  // The first status counts: a redirect is a success, wherever it leads. Some builds of wget crash on -T.
  const reply = `$(timeout ${seconds} wget ${flags}${headers} ${kind}://${host}:${port}${quoted(path)} 2>&1 | grep -m1 -e HTTP/ -e '^wget: [cde]')`;
  return `{ reply=${reply}; case $reply in *HTTP/1.?\\ [23]*) ;; *) echo GET ${quoted(path)} on port ${port}: \${reply:-no answer in ${seconds}s}; false ;; esac; }`;
}

export const inSandbox = (script: string): string[] => [
  "sh",
  "-c",
  `: "\${POD_HOST:=$(hostname -i | cut -d' ' -f1)}"; ${script}`,
];

/** The engine counts failures too, but a gateway cannot ask the engine. */
const recording = (check: string, failures: number): string =>
  `if ${check}; then echo up >/tmp/state; : >/tmp/failures; else echo >>/tmp/failures; [ $(wc -l </tmp/failures) -lt ${failures} ] || echo down >/tmp/state; exit 1; fi`;

const REPORTER = `echo down >/tmp/state; exec nc -ll -p ${READINESS_PORT} -e cat /tmp/state`;

/** It needs a writable /tmp. */
export function sandboxDefinition(pod: Pod, hostNetwork: boolean): ServiceDefinition {
  const probes = networkProbes(pod);
  const least = (of: (probe: Probe) => number): number => Math.min(...probes.map(of));
  const retries = least(({ failures }) => failures);
  const check = probes.map(({ handler, timeoutMs }) => networkCheck(handler as NetworkHandler, timeoutMs)).join(" && ");
  const healthcheck = {
    test: ["CMD", ...inSandbox(recording(check, retries))],
    interval: `${least(({ periodMs }) => periodMs)}ms`,
    timeout: `${probes.reduce((sum, { timeoutMs }) => sum + timeoutMs, 2000)}ms`,
    retries,
  };
  return {
    image: pod.toolsImage,
    entrypoint: probes.length > 0 && !hostNetwork ? ["sh", "-c", REPORTER] : ["sleep", "2147483647"],
    environment: hostNetwork ? { POD_HOST: "127.0.0.1" } : {},
    user: "99:99",
    cap_drop: ["ALL"],
    security_opt: ["no-new-privileges=true"],
    read_only: true,
    restart: "unless-stopped",
    stop_signal: "SIGKILL",
    healthcheck: probes.length > 0 ? healthcheck : undefined,
  };
}

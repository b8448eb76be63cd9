// A container's probes and lifecycle hooks.

import type { Handler, HealthcheckDefinition, Probe } from "#model";
import type { Place } from "../place.ts";
import { choice } from "../shape.ts";
import type { ContainerSpec, HookSpec, ProbeSpec } from "./schema.ts";

export function handlerOf(
  spec: HookSpec & ProbeSpec,
  container: ContainerSpec,
  at: Place,
  other: "sleep" | "grpc" = "sleep",
): Handler {
  const key = choice(spec, at, ["exec", "httpGet", "tcpSocket", other]);
  const { exec, httpGet, tcpSocket, sleep, grpc } = spec;
  if (grpc) return { kind: "grpc", port: grpc.port, service: grpc.service ?? "" };
  if (exec?.command.length === 0) at.in(key, "command").refuse("is empty.");
  if (exec) return { kind: "exec", command: exec.command };
  if (sleep) return { kind: "sleep", ms: sleep.seconds * 1000 };
  const { port: given, host } = httpGet ?? tcpSocket ?? {};
  const port = typeof given === "number" ? given : container.ports?.find(({ name }) => name === given)?.containerPort;
  if (!port) return at.in(key, "port").refuse(`names no port of container ${container.name}.`);
  if (!httpGet) return { kind: "tcp", host: host || undefined, port };
  return {
    kind: httpGet.scheme === "HTTPS" ? "https" : "http",
    host: host || undefined,
    port,
    path: (httpGet.path ?? "").replace(/^\/?/, "/"),
    headers: (httpGet.httpHeaders ?? []).map(({ name, value }) => `${name}: ${value}`),
  };
}

/** Zero stands for the default, as in Kubernetes. */
export const probeOf = (spec: ProbeSpec, container: ContainerSpec, at: Place): Probe => ({
  handler: handlerOf(spec, container, at, "grpc"),
  delayMs: (spec.initialDelaySeconds ?? 0) * 1000,
  periodMs: (spec.periodSeconds || 10) * 1000,
  timeoutMs: (spec.timeoutSeconds || 1) * 1000,
  successes: spec.successThreshold || 1,
  failures: spec.failureThreshold || 3,
});

/** Kubernetes does not run an image's own health check. */
export const healthcheckOf = (probe: Probe | undefined): HealthcheckDefinition =>
  probe?.handler.kind === "exec"
    ? {
        test: ["CMD", ...probe.handler.command],
        interval: `${probe.periodMs / 1000}s`,
        timeout: `${probe.timeoutMs / 1000}s`,
        retries: probe.failures,
      }
    : { disable: true };

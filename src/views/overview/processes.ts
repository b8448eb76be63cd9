import type { HostPort } from "#model";
import { unique } from "#util";
import { AGE, NAME, tableOf } from "../layout.ts";
import type { PodView } from "../objects/containers.ts";

export type ProcessView = PodView & { readonly oneOff: boolean };

/** The engine lists a port on every address twice, for IPv4 and IPv6. */
export const portTexts = (ports: readonly HostPort[]): string[] =>
  unique(
    ports.map(({ address, port, protocol }) => {
      const host = ["", "0.0.0.0", "::"].includes(address) ? "*" : address.includes(":") ? `[${address}]` : address;
      return `${host}:${port}${protocol === "tcp" ? "" : `/${protocol}`}`;
    }),
  );

function statusText({ status, health, exitCode, oneOff }: ProcessView): string {
  const detail = oneOff ? "one-off" : exitCode ? `status ${exitCode}` : health;
  return detail ? `${status} (${detail})` : status;
}

export const processTable = tableOf<ProcessView>([
  NAME,
  ["SERVICE", ({ deployment }) => deployment],
  ["REVISION", ({ revision }) => revision ?? "-"],
  ["STATUS", statusText],
  ["RESTARTS", ({ restarts }) => restarts],
  AGE,
  ["NODE", ({ node }) => node, "wide-if-set"],
  ["PORTS", ({ ports }) => portTexts(ports).join(", ")],
]);

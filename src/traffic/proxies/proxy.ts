import { type Engine, readTree } from "#docker";
import type { Labels, Replica } from "#model";
import type { Mode } from "../gateway/configuration.ts";

/** Whatever is known of a container or a service. */
export type Signs = Partial<Pick<Replica, "image" | "command" | "labels">>;

/** A program that stands in front of services, and whose configuration names them. */
export interface ReverseProxy {
  readonly name: string;
  runs(signs: Signs): boolean;
  /** The text of a running container's configuration, as far as it can be had. */
  configuration(engine: Engine, container: Pick<Replica, "id" | "command">): Promise<string>;
}

export const LARGEST_CONFIG_BYTES = 1024 * 1024;

/** The text of the files at or below the paths. */
export async function textAt(engine: Engine, container: string, paths: readonly string[]): Promise<string> {
  const trees = await Promise.all(
    paths.map((path) => readTree(engine, container, path, 8 * LARGEST_CONFIG_BYTES).catch(() => [])),
  );
  return trees.flatMap((entries = []) => entries.map(({ data }) => Buffer.from(data ?? []).toString())).join("\n");
}

export const MARKED_SECTIONS = ["labels", "environment"] as const;

export type MarkedSection = (typeof MARKED_SECTIONS)[number];

/** How such a proxy routes to a service. */
export interface Discovery {
  readonly proxy: string;
  /** Which of the service's labels and variables are for the proxy. */
  readonly marks: Partial<Record<MarkedSection, RegExp>>;
  /** What the proxy took from the container's name and ports, which the gateway does not share. */
  readonly defaults?: Partial<Record<MarkedSection, Labels>>;
  readonly modes: ReadonlyMap<number, Mode>;
  readonly sticky: boolean;
  readonly notes?: readonly string[];
}

export const modeOfScheme = (scheme: string = "http"): Mode =>
  scheme === "http" ? "http" : /^(h2c|grpc)$/.test(scheme) ? "http2" : "tcp";

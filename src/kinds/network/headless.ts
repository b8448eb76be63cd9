// A headless Service that governs its pods has no gateway. They carry its name themselves, as peers expect.

import { DEFAULT_STRATEGY, gatewayFor, type PodWorkload, type ServiceWorkload, serviceWorkloadName } from "#model";
import { omit } from "#util";
import { type AppliedGoal, manifestGoal } from "../kind.ts";
import type { ServiceManifest } from "./service-schema.ts";

/** Other pods were not given the name, and only a gateway can lead it to them. */
export const resolvesToPods = ({ metadata, spec }: ServiceManifest, picked: readonly PodWorkload[]): boolean =>
  spec.clusterIP === "None" && (spec.ports.length === 0 || picked.every(({ pod }) => pod.subdomain === metadata.name));

export const headlessWorkload = (manifest: ServiceManifest, image: string): ServiceWorkload => ({
  kind: "Service",
  name: serviceWorkloadName(manifest.metadata.name),
  image,
  definition: { image },
  resources: {},
  strategy: DEFAULT_STRATEGY,
  historyLimit: 3,
  hostHookKeys: [],
  manifest: { ...manifest, metadata: omit(manifest.metadata, "namespace") },
  fronts: [],
});

export const serviceGoal = (workload: ServiceWorkload): AppliedGoal =>
  manifestGoal(workload, gatewayFor(workload) ? 1 : 0);

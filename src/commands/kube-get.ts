// Services, ConfigMaps, Secrets and claims, as kubectl would list them.

import { inspectVolume } from "#docker/volumes";
import { readObjects } from "#history/objects";
import type { Labels } from "#model/definition";
import { currentRevision } from "#model/history";
import { claimVolumeName } from "#model/pod";
import { isReady } from "#model/replica";
import { backendsOf } from "#model/workload";
import type { Session } from "#session/session";
import { toManifest } from "#sources/kubernetes/data-object";
import type { ServiceManifest } from "#sources/kubernetes/schema";
import { shownManifest } from "#sources/kubernetes/shown";
import type { Surveyed } from "./get.ts";

interface Named {
  readonly name: string;
  readonly labels?: Labels;
  readonly created: string;
  readonly manifest?: object;
}

export interface ServiceView extends Named {
  readonly type: string;
  readonly address?: string;
  readonly ports: ServiceManifest["spec"]["ports"];
  readonly selector: Labels;
  /** The addresses of the ready pods that it picks. */
  readonly endpoints: readonly string[];
}

export interface ObjectView extends Named {
  readonly type?: string;
  /** The size of each value, in bytes. */
  readonly sizes: Readonly<Record<string, number>>;
  /** A claim's, once a pod has used it. */
  readonly volume?: string;
}

export const OBJECT_KINDS = {
  configmaps: "ConfigMap",
  secrets: "Secret",
  persistentvolumeclaims: "PersistentVolumeClaim",
} as const;

export function serviceViews({ project }: Session, all: readonly Surveyed[]): ServiceView[] {
  const addresses = (service: Surveyed): string[] =>
    service.replicas.filter(isReady).flatMap(({ networks }) => Object.values(networks)[0]?.address || []);
  return all.flatMap((service) => {
    const { record } = service;
    const fronts = backendsOf(currentRevision(record)?.workload);
    if (!record || !fronts) return [];
    const manifest = shownManifest(project, record) as ServiceManifest;
    const { type = "ClusterIP", ports, selector } = manifest.spec;
    return {
      name: manifest.metadata.name,
      labels: manifest.metadata.labels,
      ...{ type, ports, selector, manifest },
      address: addresses(service)[0],
      endpoints: all.filter(({ name }) => fronts.includes(name)).flatMap(addresses),
      created: record.revisions[0]?.time ?? "",
    };
  });
}

export async function objectViews(
  { locking, project, engine }: Session,
  kind: keyof typeof OBJECT_KINDS,
): Promise<ObjectView[]> {
  const objects = Object.values(await readObjects(locking.records)).filter(
    (object) => object.kind === OBJECT_KINDS[kind],
  );
  const volumeOf = async (claim: string): Promise<string | undefined> =>
    (await inspectVolume(engine, claimVolumeName(project, claim)))?.Name;
  return Promise.all(
    objects
      .sort((a, b) => a.metadata.name.localeCompare(b.metadata.name))
      .map(async (object) => ({
        name: object.metadata.name,
        labels: object.metadata.labels,
        created: object.created,
        type: object.type,
        sizes: Object.fromEntries(
          Object.entries(object.values).map(([key, value]) => [key, Buffer.byteLength(value, "base64")]),
        ),
        volume: kind === "persistentvolumeclaims" ? await volumeOf(object.metadata.name) : undefined,
        manifest: toManifest(object, project),
      })),
  );
}

// Services, ConfigMaps, Secrets and claims, as kubectl would list them.
import { tolerate } from "../docker/engine.ts";
import { readObjects } from "../history/objects.ts";
import { toManifest } from "../kubernetes/data-object.ts";
import type { Service } from "../kubernetes/schema.ts";
import { shownManifest } from "../kubernetes/shown.ts";
import type { Labels } from "../model/definition.ts";
import { currentRevision } from "../model/history.ts";
import { claimVolumeName } from "../model/pod.ts";
import { isReady } from "../model/replica.ts";
import type { Surveyed } from "./get.ts";
import type { Session } from "./session.ts";

interface Named {
  readonly name: string;
  readonly labels?: Labels;
  readonly created: string;
  readonly manifest?: object;
}

export interface ServiceView extends Named {
  readonly type: string;
  readonly address?: string;
  readonly ports: Service["spec"]["ports"];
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
    const fronts = currentRevision(record)?.workload.fronts;
    if (!record || !fronts) return [];
    const manifest = shownManifest(project, record) as Service;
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
  const objects = Object.values(await readObjects(locking.shelf)).filter(
    (object) => object.kind === OBJECT_KINDS[kind],
  );
  const volumeOf = async (claim: string): Promise<string | undefined> =>
    (await engine.get<{ Name: string }>(`/volumes/${claimVolumeName(project, claim)}`).catch(tolerate(404)))?.Name;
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

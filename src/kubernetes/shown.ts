import { currentRevision, type ServiceRecord } from "../model/history.ts";
import type { Manifest } from "../model/pod.ts";

/** A record's manifest, with what commands have changed since it was applied. */
export function shownManifest(namespace: string, record: ServiceRecord): Manifest | undefined {
  const { manifest, pod } = currentRevision(record)?.workload ?? {};
  if (!manifest) return undefined;
  const { apiVersion, kind, metadata, spec } = manifest;
  const head = { apiVersion, kind, metadata: { ...metadata, namespace } };
  if (!pod) return { ...head, spec };
  const annotations = { ...metadata.annotations, "deployment.kubernetes.io/revision": String(record.current) };
  return {
    ...head,
    metadata: { ...head.metadata, annotations },
    spec: { ...spec, replicas: record.count, paused: record.paused },
  };
}

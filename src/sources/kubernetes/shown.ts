import { currentWorkload, type Manifest, manifestOf, podOf, type ServiceRecord } from "#model";

/** A record's manifest, with what commands have changed since it was applied. */
export function shownManifest(namespace: string, record: ServiceRecord): Manifest | undefined {
  const manifest = manifestOf(currentWorkload(record));
  const pod = podOf(currentWorkload(record));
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

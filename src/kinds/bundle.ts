// Reads manifest texts into checked objects, and groups those by namespace.

import { distance } from "fastest-levenshtein";
import { type Manifest, manifestOf } from "#model";
import type { LiveRecord } from "#session";
import { checkEach, type Fault, Faults, faultsIn, refuseAll } from "#sources/kubernetes/faults";
import type { ManifestText } from "#sources/kubernetes/files";
import { parseDocuments } from "#sources/kubernetes/parse";
import type { Located, Place } from "#sources/kubernetes/place";
import { list, oneOf, text } from "#sources/kubernetes/shape";
import { isRecord, refusal, unique } from "#util";
import { KINDS, manifestKind, withKinds } from "./all.ts";
import { hookEvents, isLeftOutHook } from "./helm.ts";
import type { ManifestKind } from "./kind.ts";

export interface Bundle {
  readonly objects: readonly Located[];
  /** The file and line of each ignored thing, by its description. */
  readonly ignored: ReadonlyMap<string, readonly string[]>;
}

const CLUSTER_KINDS = `Namespace IngressClass Gateway GatewayClass HTTPRoute GRPCRoute HorizontalPodAutoscaler
  VerticalPodAutoscaler PodDisruptionBudget PriorityClass ResourceQuota ServiceAccount Role RoleBinding ClusterRole
  ClusterRoleBinding StorageClass ServiceMonitor PodMonitor PrometheusRule Certificate Issuer ClusterIssuer
  ManagedCertificate`.split(/\s+/);

const REASONS = new Map([
  ["NetworkPolicy", "the pods of a namespace all reach each other, so it would protect nothing"],
  ["LimitRange", "set the resources of each container"],
  ["Kustomization", "name its folder with -k"],
  ["CronJob", "nothing of ours runs between commands, so have the host's cron delete and apply a Job"],
]);

function checkObject(at: Place): Located[] {
  if (!isRecord(at.value)) at.refuse("is not a Kubernetes object: it must be a map with apiVersion and kind.");
  if (at.in("kind").value === undefined)
    at.in("kind").refuse(
      "is missing.",
      at.in("services").value ? "For a Compose file, use `docker orchestrate deploy`." : undefined,
    );
  const kind = text(at.in("kind"));
  if (kind === "List" || (kind.endsWith("List") && manifestKind(kind.slice(0, -4))))
    return list(checkObject)(at.in("items")).flat();
  if (CLUSTER_KINDS.includes(kind) || isLeftOutHook(at)) {
    at.ignore(isLeftOutHook(at) ? `Helm's ${hookEvents(at).join(" and ")} hook, which is left out` : kind);
    return [];
  }
  const known = manifestKind(kind) ?? refuseKind(at.in("kind"), kind);
  if (at.in("apiVersion").value !== undefined) oneOf(known.versions)(at.in("apiVersion"));
  return [checked(known, at)];
}

/** What is left of a manifest whose fields were refused is checked too, but not for the lack of those fields. */
function checked({ schema, check }: ManifestKind, at: Place): Located {
  let [manifest, faults]: [Manifest | undefined, readonly Fault[]] = [undefined, []];
  try {
    manifest = schema(at);
  } catch (error) {
    [manifest, faults] = [(error instanceof Faults ? error.rest?.value : undefined) as Manifest, faultsIn(error)];
  }
  try {
    if (manifest) check?.({ manifest, at });
  } catch (error) {
    const isNew = ({ path }: Fault): boolean => !faults.some((fault) => path && fault.path?.startsWith(path));
    faults = [...faults, ...faultsIn(error).filter(isNew)];
  }
  refuseAll(faults);
  return { manifest, at };
}

function refuseKind(at: Place, kind: string): never {
  const kinds = KINDS.flatMap(({ name, manifest }) => (manifest ? name : []));
  const nearest = [...kinds, "List"].find((known) => distance(kind.toLowerCase(), known.toLowerCase()) <= 2);
  if (nearest) at.refuse(`${kind} is not known.`, `Did you mean ${nearest}?`);
  return at.refuse(
    `${kind} cannot be honoured: ${REASONS.get(kind) ?? `the kinds that run here are ${kinds.join(", ")}`}.`,
  );
}

export function readBundle(texts: readonly ManifestText[]): Bundle {
  const ignored = new Map<string, string[]>();
  const objects = checkEach(texts, ({ file, text }) =>
    checkEach(parseDocuments(text, file, ignored), checkObject),
  ).flat(2);
  if (objects.length + ignored.size === 0)
    throw refusal(`There is no object in ${texts.map(({ file }) => file).join(", ")}.`);
  return { objects, ignored };
}

/** The objects by namespace: the one that was asked for, else each one's own, else `default`. */
export function byNamespace(objects: readonly Located[], asked: string | undefined): Map<string, Located[]> {
  const groups = new Map<string, Located[]>();
  const seen = new Map<string, Place>();
  const first = objects.find(({ manifest }) => !manifestKind(manifest.kind)?.clusterScoped)?.manifest.metadata
    .namespace;
  for (const object of objects) {
    const { kind, metadata } = object.manifest;
    const namespace = asked ?? (manifestKind(kind)?.clusterScoped ? first : metadata.namespace) ?? "default";
    const key = `${namespace}/${kind}/${metadata.name}`;
    const earlier = seen.get(key);
    if (earlier) object.at.in("metadata", "name").refuse(`repeats ${kind} ${metadata.name} of ${earlier.where}.`);
    seen.set(key, object.at);
    if (!groups.get(namespace)?.push(object)) groups.set(namespace, [object]);
  }
  return groups;
}

/** The object in the text of an `edit`, which must still be the record's own. */
export function editedObject({ objects }: Bundle, namespace: string, record: LiveRecord): Located {
  const own = manifestOf(record.revision.workload);
  const [object, ...more] = withKinds(objects);
  const stays = object?.kind.name === own?.kind && object?.name === own?.metadata.name;
  if (!object || more.length > 0 || !stays || (object.manifest.metadata.namespace ?? namespace) !== namespace)
    throw refusal(`The text must stay the one ${own?.kind} ${own?.metadata.name} of namespace ${namespace}.`);
  return { manifest: object.kind.manifest?.edited?.(object.manifest, record) ?? object.manifest, at: object.at };
}

const PLACES_SHOWN = 3;

export function ignoredText({ ignored }: Bundle): string | undefined {
  const lines = [...ignored].map(([what, all]) => {
    const places = unique(all);
    const more = places.length > PLACES_SHOWN ? ` and ${places.length - PLACES_SHOWN} more` : "";
    return `  ${what} (${places.slice(0, PLACES_SHOWN).join(", ")}${more})`;
  });
  return lines.length > 0 ? ["These need a cluster, and are ignored:", ...lines].join("\n") : undefined;
}

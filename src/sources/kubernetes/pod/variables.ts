// A container's `envFrom` and `env`.
import type { Labels, PodField, Source, Variable } from "#model";
import { checkEach } from "../faults.ts";
import type { Place } from "../place.ts";
import { amountOf, choice } from "../shape.ts";
import type { ContainerSpec, PodSpec, VariableSpec } from "./schema.ts";

/** What a container knows of the pod around it. */
export interface PodContext {
  readonly namespace: string;
  readonly labels: Labels;
  readonly annotations: Labels;
  readonly spec: PodSpec;
}

export const COMPLETION_INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']";

const LATE_FIELDS = new Map<string, PodField>([
  ["metadata.name", "name"],
  ["metadata.labels['statefulset.kubernetes.io/pod-name']", "name"],
  ["metadata.labels['apps.kubernetes.io/pod-index']", "index"],
  [COMPLETION_INDEX, "index"],
  ["metadata.uid", "uid"],
  ["spec.nodeName", "node"],
  ["status.podIP", "ip"],
  ["status.podIPs", "ip"],
]);

export const sourceOf = (kind: Source["kind"], reference?: { name?: string; optional?: boolean }): Source => ({
  kind,
  name: reference?.name ?? "",
  optional: reference?.optional ?? false,
});

export const variablesOf = (container: ContainerSpec, pod: PodContext, at: Place): Variable[] => [
  ...(container.envFrom ?? []).map((from, index): Variable => {
    const key = choice(from, at.in("envFrom", index), ["configMapRef", "secretRef"]);
    const source = sourceOf(key === "secretRef" ? "Secret" : "ConfigMap", from[key]);
    return { kind: "all", prefix: from.prefix ?? "", source };
  }),
  ...checkEach(container.env ?? [], (variable, index) => variableOf(variable, container, pod, at.in("env", index))),
];

function variableOf(variable: VariableSpec, container: ContainerSpec, pod: PodContext, place: Place): Variable {
  const { name, value = "", valueFrom: from } = variable;
  if (!from) return { kind: "text", name, value };
  const at: Place = place.in("valueFrom");
  if (value) at.refuse("cannot stand beside a value.");
  const key = choice(from, at, ["configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef"]);
  if (from.fieldRef) return fieldVariable(name, from.fieldRef.fieldPath, pod, at.in(key, "fieldPath"));
  if (!from.resourceFieldRef) {
    const reference = from.secretKeyRef ?? from.configMapKeyRef;
    const source = sourceOf(from.secretKeyRef ? "Secret" : "ConfigMap", reference);
    return { kind: "key", name, source, key: reference?.key ?? "" };
  }
  const { containerName = container.name, resource, divisor = 1 } = from.resourceFieldRef;
  const owner = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])].find((c) => c.name === containerName);
  const [, bound, what] = /^(limits|requests)\.(cpu|memory)$/.exec(resource) ?? [];
  if (!owner || (what !== "cpu" && what !== "memory"))
    return at.in(key).refuse("must name a container's cpu or memory.");
  const { limits, requests } = owner.resources ?? {};
  const amount = bound === "limits" ? limits?.[what] : (requests?.[what] ?? limits?.[what] ?? 0);
  if (amount === undefined)
    return at.in(key).refuse(`cannot be honoured: container ${containerName} sets no ${resource}.`);
  const ratio = Math.round(amountOf(amount) * 1000) / Math.round((amountOf(divisor) || 1) * 1000);
  return { kind: "literal", name, value: String(Math.ceil(ratio)) };
}

function fieldVariable(name: string, path: string, pod: PodContext, at: Place): Variable {
  const field = LATE_FIELDS.get(path);
  if (field) return { kind: "field", name, field };
  const literal = (value: string): Variable => ({ kind: "literal", name, value });
  if (path === "metadata.namespace") return literal(pod.namespace);
  if (path === "spec.serviceAccountName") return literal(String(pod.spec.serviceAccountName ?? "default"));
  const [, map, key = ""] = /^metadata\.(labels|annotations)\['(.+)'\]$/.exec(path) ?? [];
  if (map === "labels" || map === "annotations")
    return literal(Object.hasOwn(pod[map], key) ? (pod[map][key] ?? "") : "");
  return at.refuse(`cannot be honoured: ${path} is not known here.`);
}

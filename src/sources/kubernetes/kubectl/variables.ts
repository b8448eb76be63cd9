// `set env`: changes to the variables of a manifest's containers. No error quotes a value.

import type { Manifest } from "#model";
import { refusal } from "#util";
import type { ContainerSpec } from "../pod/schema.ts";
import { ownerSpecOf } from "../pod/template.ts";

/** With neither `value` nor `valueFrom`, the variable is removed. */
export type VariableChange = NonNullable<ContainerSpec["env"]>[number];

/** `NAME=VALUE` sets one, and `NAME-` removes one. */
export function parseVariableChange(text: string): VariableChange {
  const [, name, value] = /^([^\s=]+)=(.*)$/s.exec(text) ?? /^([^\s=]+)-$/.exec(text) ?? [];
  if (!name) throw refusal("Each change must be NAME=VALUE, or NAME- to remove a variable.");
  return { name, value };
}

/** A variable for each key of a ConfigMap or Secret, named as kubectl names it. */
export const referencesTo = (kind: string, name: string, keys: readonly string[]): VariableChange[] =>
  keys.map((key) => ({
    name: key.replace(/\W/g, "_").toUpperCase(),
    valueFrom: { [kind === "Secret" ? "secretKeyRef" : "configMapKeyRef"]: { name, key } },
  }));

function withChange(env: readonly VariableChange[], change: VariableChange): VariableChange[] {
  if (change.value === undefined && !change.valueFrom) return env.filter(({ name }) => name !== change.name);
  // It keeps its place, since a later variable may refer to it.
  const changed = env.map((variable) => (variable.name === change.name ? change : variable));
  return changed.includes(change) ? changed : [...changed, change];
}

/** `pattern` is a container's name, in which `*` stands for any text. */
export function containersNamed(manifest: Manifest, pattern: string): ContainerSpec[] {
  const { template } = ownerSpecOf({ manifest });
  if (!template) throw refusal(`${manifest.kind} ${manifest.metadata.name} has no containers.`);
  const { initContainers = [], containers } = template.spec;
  const all = [...initContainers, ...containers];
  const matcher = new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, ".*")}$`);
  const picked = all.filter(({ name }) => matcher.test(name));
  if (picked.length > 0) return picked;
  throw refusal(
    `${manifest.kind} ${manifest.metadata.name} has no container named ${pattern}.`,
    `It has: ${all.map(({ name }) => name).join(", ")}.`,
  );
}

export function withVariableChanges(manifest: Manifest, pattern: string, changes: readonly VariableChange[]): Manifest {
  // Through JSON, so that containers which a YAML alias made one object are two.
  const copy: Manifest = JSON.parse(JSON.stringify(manifest));
  for (const container of containersNamed(copy, pattern)) {
    const env = changes.reduce(withChange, [...(container.env ?? [])]);
    Object.assign(container, { env: env.length > 0 ? env : undefined });
  }
  return copy;
}

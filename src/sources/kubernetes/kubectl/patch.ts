// kubectl's three kinds of patch. No error quotes a value, which may be a Secret's.

import type { JSONValue, OpObject } from "json-p3";
import { isRecord, messageOf, refusal } from "#util";

export const PATCH_TYPES = ["strategic", "merge", "json"] as const;
export type PatchType = (typeof PATCH_TYPES)[number];

/** The lists that a strategic patch merges, and the field that tells their items apart. Any other is replaced. */
const MERGE_KEYS: readonly (readonly [path: RegExp, key: string])[] = [
  [/\.(containers|initContainers|env|volumes|imagePullSecrets)$/, "name"],
  [/\.volumeMounts$/, "mountPath"],
  [/ontainers\.ports$/, "containerPort"],
  [/^\.spec\.ports$/, "port"],
  [/\.hostAliases$/, "ip"],
  [/\.topologySpreadConstraints$/, "topologyKey"],
];

/** RFC 7386. With a `path` it is strategic: some lists are merged, and keys that begin with `$` are directives. */
function merged(target: unknown, patch: unknown, path?: string): unknown {
  const mergeKey = path && MERGE_KEYS.find(([pattern]) => pattern.test(path))?.[1];
  if (path && mergeKey && Array.isArray(patch))
    return mergedList(Array.isArray(target) ? target : [], patch, path, mergeKey);
  if (!isRecord(patch)) return patch;
  const { $patch: directive, $retainKeys: retained } = path === undefined ? ({} as typeof patch) : patch;
  if (directive === "delete") return null;
  if (directive !== undefined && directive !== "replace")
    throw refusal(`The $patch at ${path || "the top"} must be delete or replace.`);
  const entries = new Map(Object.entries(isRecord(target) && !directive ? target : {}));
  for (const key of entries.keys()) if (Array.isArray(retained) && !retained.includes(key)) entries.delete(key);
  for (const [key, value] of Object.entries(patch)) {
    if (path !== undefined && /^\$(patch$|retainKeys$|setElementOrder\/)/.test(key)) continue;
    const result = merged(entries.get(key), value, path === undefined ? undefined : `${path}.${key}`);
    if (result === null) entries.delete(key);
    else entries.set(key, result);
  }
  return Object.fromEntries(entries);
}

function mergedList(target: readonly unknown[], patch: readonly unknown[], path: string, key: string): unknown[] {
  const idOf = (item: unknown): unknown => Object(item)[key];
  const items = patch.filter((item) => !(isRecord(item) && item.$patch === "replace" && idOf(item) === undefined));
  if (items.some((item) => idOf(item) === undefined))
    throw refusal(
      `Each item of ${path.slice(1)} in a strategic patch needs its ${key}.`,
      "--type merge replaces a list.",
    );
  const old = items.length < patch.length ? [] : target;
  const indexOf = (item: unknown): number => old.findIndex((other) => idOf(other) === idOf(item));
  const untouched = old.filter((item) => !items.some((other) => idOf(other) === idOf(item)));
  const result: unknown[] = [];
  // As in Kubernetes, the patch's items keep their order, and a new one goes before those that it does not name.
  for (const item of items) {
    const value = merged(old[indexOf(item)], item, path);
    if (value === null) continue;
    while (untouched.length > 0 && indexOf(untouched[0]) < indexOf(item)) result.push(untouched.shift());
    result.push(value);
  }
  return [...result, ...untouched];
}

export async function patched(manifest: object, patch: unknown, type: PatchType): Promise<unknown> {
  // A copy that has no undefined fields, and that the library may change.
  const target: JSONValue = JSON.parse(JSON.stringify(manifest));
  if (type !== "json") {
    if (!isRecord(patch)) throw refusal(`A ${type} patch must be a map.`, "A list of operations needs --type json.");
    return merged(target, patch, type === "strategic" ? "" : undefined);
  }
  if (!Array.isArray(patch) || !patch.every(isRecord))
    throw refusal("A JSON patch must be a list of operations.", 'For example: [{"op": "remove", "path": "/data/a"}]');
  const { jsonpatch } = await import("json-p3");
  try {
    return jsonpatch.apply(patch as OpObject[], target);
  } catch (error) {
    throw refusal(`The patch cannot be applied: ${messageOf(error)}.`);
  }
}

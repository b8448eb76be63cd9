// An object as it was last applied, and the way to apply a changed copy of it.

import { readObjects } from "#history/objects";
import { POD } from "#kinds/all";
import { ignoredText } from "#kinds/bundle";
import { type ApplyOptions, type ObjectRef, qualifiedName } from "#kinds/kind";
import { liveWorkload, type Manifest, manifestOf, type Objects, type Summary } from "#model";
import { HIDDEN } from "#secrets/context";
import { hider } from "#secrets/sensitive";
import { type Context, recordOf, type Session } from "#session";
import { Place } from "#sources/kubernetes/place";
import { omit, refusal } from "#util";
import { shownManifest } from "#views/survey";
import { applyObjects } from "../manifests/apply.ts";
import { notFound } from "./selection.ts";

/** With its values, a Secret's too. */
export function storedManifest({ kind, key }: ObjectRef, objects: Objects): Manifest | undefined {
  const stored = objects[key];
  return stored && { ...omit(stored, "values", "created", "routes"), ...kind.manifest?.restore?.(stored.values) };
}

export async function liveManifest(session: Session, object: ObjectRef): Promise<Manifest> {
  const { kind, name, service } = object;
  const { project, store, locking } = session;
  if (!kind.manifest) throw refusal(`The ${kind.plural} have no manifest, and so cannot be changed.`);
  const workload = liveWorkload(store.history, service);
  if (workload && !manifestOf(workload))
    throw refusal(`${name} is a Compose service, which has no manifest.`, `Use \`docker orchestrate edit ${name}\`.`);
  const manifest = workload
    ? shownManifest(project, recordOf(session, service))
    : storedManifest(object, await readObjects(locking.records));
  if (manifest?.kind === kind.name) return manifest;
  const owner = kind === POD && (await session.target.replicas()).find((replica) => replica.name === name)?.service;
  throw owner
    ? refusal(`Pod ${name} is a replica of ${owner}, and changes only with that.`)
    : notFound(project, kind, name);
}

/** `changed` is checked as a file's object would be. */
export async function applyChanged(
  session: Session,
  { kind, name, service }: ObjectRef,
  [before, changed]: readonly [Manifest, unknown],
  options: ApplyOptions,
): Promise<Summary> {
  const read = (value: unknown): { manifest?: Manifest; at: Place; ignored: Map<string, string[]> } => {
    const source = { file: qualifiedName(kind, name), lines: new WeakMap(), ignored: new Map() };
    const at = new Place(source, value);
    return { manifest: kind.manifest?.schema(at), at, ignored: source.ignored };
  };
  const { manifest, at, ignored } = read(changed);
  const { project, store } = session;
  if (manifest?.metadata.name !== name || (manifest.metadata.namespace ?? project) !== project)
    throw refusal(`It must stay the ${kind.name} ${name} of namespace ${project}.`);
  kind.manifest?.check?.({ manifest, at });
  const record = store.history.services[service];
  const meant = (record && kind.manifest?.edited?.(manifest, record)) ?? manifest;
  const summary = await applyObjects(session, [{ manifest: meant, at }], options);
  for (const known of read(before).ignored.keys()) ignored.delete(known);
  const text = ignoredText({ objects: [], ignored });
  if (text) session.emit({ type: "warning", text });
  return summary;
}

/** For a command with secrets among its words, which a failure would otherwise suggest to type again. */
export function withTypedSecrets<C extends Context>(context: C, values: readonly string[]): C {
  if (context.typed.some((word) => word.includes(HIDDEN)))
    throw refusal(`${HIDDEN} stands for a secret that was not shown.`, "Put the real value in its place.");
  const hide = hider(values, { short: true });
  context.emit({ type: "mask", values });
  return { ...context, typed: context.typed.map((word) => hide(word)) };
}

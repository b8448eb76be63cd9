// `diff`: how `apply` would change each object.

import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { readObjects } from "#history/objects";
import { withKinds } from "#kinds/all";
import { type ObjectRef, qualifiedName } from "#kinds/kind";
import { goalOf, type History, liveWorkload, manifestOf, type Objects, type Workload } from "#model";
import { HIDDEN, hiddenAs } from "#secrets/context";
import { hider, mapStrings, sensitiveValues, stringsIn } from "#secrets/sensitive";
import type { Context, Session } from "#session";
import type { Inputs } from "#sources/kubernetes/files";
import type { Located } from "#sources/kubernetes/place";
import { secretTexts } from "#sources/kubernetes/values";
import { canonical, mapValues, omit } from "#util";
import { yamlText } from "#views/text";
import { applyObjects, wantedState } from "../manifests/apply.ts";
import { inNamespaces } from "../manifests/namespaces.ts";
import { storedManifest } from "./live.ts";

/** A namespace before or after the apply. */
interface Side {
  readonly history: History;
  readonly objects: Objects;
  running(service: string): { readonly workload?: Workload; readonly count?: number } | undefined;
}

async function sideAfter(session: Session, all: readonly (Located & ObjectRef)[], before: Side): Promise<Side> {
  const { objects, goals } = await wantedState(session, all, before.objects, await session.target.replicas());
  return { history: session.store.history, objects, running: (service) => goalOf({ goals }, service) };
}

/** The count and the pause are what commands have made them. A Secret's values say only whether they differ. */
function manifestIn(side: Side, other: Side, object: ObjectRef, mark: string): object | undefined {
  const { workload, count } = side.running(object.service) ?? {};
  const manifest = manifestOf(workload);
  if (manifest) {
    const counts = [manifest, manifestOf(other.running(object.service)?.workload)].some(
      (one) => "replicas" in (one?.spec ?? {}),
    );
    const paused = side.history.services[object.service]?.paused;
    return {
      ...manifest,
      spec: { ...omit(manifest.spec ?? {}, "paused"), ...(counts && { replicas: count }), paused },
    };
  }
  const stored = side.objects[object.key];
  if (!stored || !object.kind.manifest?.secret) return storedManifest(object, side.objects);
  const others = other.objects[object.key]?.values;
  const values = mapValues(stored.values, (value, key) => (others?.[key] === value ? HIDDEN : mark));
  return storedManifest(object, { [object.key]: { ...stored, values } });
}

function objectDiff(namespace: string, object: ObjectRef, before: Side, after: Side): string[] {
  const [oldMark, newMark] = [hiddenAs("old value"), hiddenAs("new value")];
  const [old, next] = [manifestIn(before, after, object, oldMark), manifestIn(after, before, object, newMark)];
  const secrets = [before, after].flatMap(({ running, objects }) => {
    const workload = running(object.service)?.workload;
    return [...secretTexts(objects), ...(workload ? sensitiveValues({ workload }) : [])];
  });
  const text = (own: object | undefined, other: object | undefined, mark: string): string => {
    const kept = stringsIn(other).join("\0");
    const hide = hider(secrets, { mark: (secret) => (kept.includes(secret) ? HIDDEN : mark) });
    const shown = (value: string, lead: string): string =>
      /^(name|image|kind)=$/.test(lead) ? value : hide(value, lead);
    return own ? yamlText(mapStrings(JSON.parse(canonical(own)), shown)) : "";
  };
  if (canonical(old) === canonical(next)) return [];
  const path = `${namespace}/${qualifiedName(object.kind, object.name)}`;
  const texts = [text(old, next, oldMark), text(next, old, newMark)] as const;
  const options = { headerOptions: FILE_HEADERS_ONLY, context: 3 };
  return [createTwoFilesPatch(`live/${path}`, `applied/${path}`, ...texts, undefined, undefined, options)];
}

/** One unified diff for each object that would change. What `apply` would refuse is refused. */
export async function diff(context: Context, inputs: Inputs): Promise<string[]> {
  const diffs: string[] = [];
  const quiet: Context = {
    ...context,
    flags: { ...context.flags, dryRun: true },
    emit: (event) => (event.type === "mask" || event.type === "warning") && context.emit(event),
  };
  await inNamespaces(quiet, inputs, async (session, located) => {
    const { history } = session.store;
    const before: Side = {
      history,
      objects: await readObjects(session.locking.records),
      running: (service) => ({ workload: liveWorkload(history, service), count: history.services[service]?.count }),
    };
    const summary = await applyObjects(session, located);
    // A hook of Helm's that is not due is not applied.
    const applied = withKinds(located).filter(({ kind, name }) =>
      summary.objects?.some(({ object }) => object === qualifiedName(kind, name)),
    );
    const after = await sideAfter(session, applied, before);
    diffs.push(...applied.flatMap((object) => objectDiff(session.project, object, before, after)));
    return summary;
  });
  return diffs;
}

// `delete` by kind, name and labels.

import { NAMESPACE, POD } from "#kinds/all";
import { type ObjectRef, objectRef } from "#kinds/kind";
import type { Summary } from "#model";
import { type Context, type Session, withProject } from "#session";
import { refusal, unique } from "#util";
import { survey } from "#views/survey";
import { deleteObjects } from "../manifests/delete.ts";
import { idleSummary, inTurn } from "../manifests/namespaces.ts";
import { replacePods } from "./delete-pods.ts";
import { deleteNamespace } from "./namespace.ts";
import { matchesIn, type Selection } from "./selection.ts";

type DeleteContext = Context<{ readonly ignoreNotFound?: boolean }>;

/** A name is taken as it is: unlike in `get`, a deployment's does not stand for its pods. */
async function objectsOf(session: Session, selection: Selection): Promise<ObjectRef[]> {
  const named = selection.wanted.flatMap(({ kind, name }) => (name === undefined ? [] : objectRef(kind, name)));
  if (named.length > 0) return named;
  const { found } = await matchesIn(await survey(session), selection);
  // With `all`, replica sets go with their deployments.
  return found.flatMap(({ kind, item }) => (kind.manifest ? objectRef(kind, item.name) : []));
}

async function deleteIn(session: Session, selection: Selection, ignoreNotFound: boolean): Promise<Summary | undefined> {
  const [asked, replicas] = await Promise.all([objectsOf(session, selection), session.target.replicas()]);
  if (asked.length === 0) session.emit({ type: "note", text: "No resources found." });
  const ownedPod = ({ kind, name, service }: ObjectRef) =>
    replicas.find((replica) => kind === POD && replica.name === name && replica.service !== service);
  const objects = asked.filter((object) => !ownedPod(object));
  const pods = unique(asked.flatMap((object) => ownedPod(object) ?? [])).filter(
    (pod) => !objects.some(({ service }) => service === pod.service),
  );
  const remove = (one: Session): Promise<Summary> => deleteObjects(one, objects, ignoreNotFound);
  if (pods.length === 0) return objects.length > 0 ? remove(session) : { ...idleSummary(session), objects: [] };
  const replace = (): Promise<Summary> => replacePods(session, pods, replicas);
  if (objects.length === 0) return replace();
  // Nothing changes unless all can. The pods go first, while all that they need is there.
  await remove({ ...session, emit: () => {}, flags: { ...session.flags, dryRun: true } });
  return inTurn([replace, () => remove(session)]);
}

export function deleteSelected(context: DeleteContext, selection: Selection): Promise<Summary | undefined> {
  const { wanted } = selection;
  if (wanted.some(({ kind }) => kind === NAMESPACE)) {
    if (wanted.some(({ kind, name }) => kind !== NAMESPACE || name === undefined))
      throw refusal("Namespaces are deleted only by name, and with nothing else.");
    return inTurn(
      wanted.map(
        ({ name = "" }) =>
          () =>
            deleteNamespace(context, name),
      ),
    );
  }
  const isDeletable = ({ kind }: (typeof wanted)[number]): boolean => Boolean(kind.manifest);
  const other = wanted.find((one) => !isDeletable(one) && (one.name !== undefined || !wanted.some(isDeletable)));
  if (other)
    throw refusal(
      `The ${other.kind.plural} belong to a deployment, and cannot be deleted.`,
      "`docker orchestrate rollout restart` replaces its pods.",
    );
  return withProject(context, "writes", (session) =>
    deleteIn(session, selection, Boolean(context.flags.ignoreNotFound)),
  );
}

// `create namespace` and `delete namespace`.

import { readObjects, writeObjects } from "#history/objects";
import { NAMESPACE } from "#kinds/all";
import { qualifiedName } from "#kinds/kind";
import { liveWorkloads, type Manifest, manifestOf, objectKey, type Summary } from "#model";
import { type Context, hasAppliedReplicas, type Session, withProject } from "#session";
import { refusal } from "#util";
import { survey } from "#views/survey";
import { removeProject } from "../down.ts";
import { idleSummary } from "../manifests/namespaces.ts";
import { inNamespace, notFound } from "./selection.ts";

const exists = async (session: Session): Promise<boolean> =>
  (await NAMESPACE.viewer.list(await survey(session))).length > 0;

/** `apply` needs none. It is stored so that `get` and `delete` find it while it is empty. */
export function createNamespace(context: Context, manifest: Manifest): Promise<Summary> {
  const { name } = manifest.metadata;
  return withProject(inNamespace(context, name), "writes", async (session) => {
    if (await exists(session)) throw refusal(`Namespace ${name} already exists.`);
    const { records } = session.locking;
    const stored = { ...manifest, created: new Date().toISOString(), values: {} };
    if (!session.flags.dryRun)
      await writeObjects(records, { ...(await readObjects(records)), [objectKey(NAMESPACE.name, name)]: stored });
    return { ...idleSummary(session), objects: [{ object: qualifiedName(NAMESPACE, name), result: "created" }] };
  });
}

export function deleteNamespace(
  context: Context<{ readonly ignoreNotFound?: boolean }>,
  name: string,
): Promise<Summary> {
  const instead = `\`docker orchestrate down -p ${name}\` removes all that is in it.`;
  if (name === "default") throw refusal("The namespace default cannot be deleted.", instead);
  return withProject(inNamespace(context, name), "destroys", async (session) => {
    if (!(await exists(session))) {
      if (context.flags.ignoreNotFound) return { ...idleSummary(session), objects: [] };
      throw notFound(name, NAMESPACE, name);
    }
    const { history } = session.store;
    const replicas = await session.target.replicas();
    const composed =
      liveWorkloads(history).find((workload) => !manifestOf(workload))?.name ??
      replicas.find(({ service }) => !hasAppliedReplicas(history, replicas, service))?.service;
    if (composed)
      throw refusal(`${name} is a Compose project, with the service ${composed}. Nothing was changed.`, instead);
    const summary = await removeProject(session);
    return { ...summary, objects: [{ object: qualifiedName(NAMESPACE, name), result: "deleted" }] };
  });
}

// A namespace is a project.

import { readObjects } from "#history/objects";
import { fields, NAME, nameAndLabels, tableOf } from "../layout.ts";
import { type Item, iso, type Survey, type Viewer } from "../survey.ts";
import { age } from "../text.ts";
import { timestamp } from "./resources.ts";

interface NamespaceView extends Item {
  /** Absent for `default` while nothing is in it. */
  readonly created?: string;
}

/** The surveyed project itself, unless nothing is in it. */
async function list({ session, services }: Survey): Promise<NamespaceView[]> {
  const { project: name, store, locking } = session;
  const [created] = [
    ...Object.values(store.history.services).flatMap(({ revisions }) => revisions.map(({ time }) => time)),
    ...services.flatMap(({ replicas }) => replicas.map(({ createdAt }) => iso(createdAt))),
    ...Object.values(await readObjects(locking.records)).map((object) => object.created),
  ].sort();
  if (!created && name !== "default") return [];
  const labels = { "kubernetes.io/metadata.name": name };
  const metadata = { name, labels, creationTimestamp: created && timestamp(created) };
  const manifest = { apiVersion: "v1", kind: "Namespace", metadata, status: { phase: "Active" } };
  return [{ name, labels, created, manifest }];
}

export const NAMESPACES: Viewer<NamespaceView> = {
  list,
  table: tableOf<NamespaceView>([NAME, ["STATUS", () => "Active"], ["AGE", ({ created }) => created && age(created)]]),
  describe: (namespace) => ({ text: fields([...nameAndLabels(namespace), ["Status", "Active"]]) }),
};

// `edit`, `set image` and `expose` for a Deployment: each makes a manifest, and applies it.

import { stringify } from "yaml";
import type { ServiceRecord } from "#model/history";
import { manifestOf } from "#model/workload";
import type { Session } from "#session/session";
import { runningRecordOf } from "#session/stored";
import { selectorOf } from "#sources/kubernetes/deployment";
import { checkObject, ignoredText, readBundle } from "#sources/kubernetes/manifests";
import { Place } from "#sources/kubernetes/place";
import type { ContainerSpec } from "#sources/kubernetes/pod/schema";
import type { DeploymentManifest } from "#sources/kubernetes/schema";
import { shownManifest } from "#sources/kubernetes/shown";
import { refusal } from "#util/errors";
import { applyObjects } from "./apply.ts";
import type { ManifestSummary, ObjectResult } from "./namespace.ts";

const saying = (summary: ManifestSummary, result: ObjectResult["result"]): ManifestSummary => ({
  ...summary,
  objects: summary.objects.map((object) => (object.result === "unchanged" ? object : { ...object, result })),
});

const deploymentOf = (session: Session, name: string): DeploymentManifest =>
  manifestOf(runningRecordOf(session, name).revision.workload) as DeploymentManifest;

export const manifestText = (project: string, record: ServiceRecord): string =>
  `# Saving rolls the change out. An empty or unchanged file changes nothing.\n${stringify(shownManifest(project, record), { version: "1.1", aliasDuplicateObjects: false })}`;

export async function applyEdited(
  session: Session,
  name: string,
  file: string,
  text: string,
): Promise<ManifestSummary> {
  const { kind, metadata } = deploymentOf(session, name);
  const bundle = readBundle([{ file, text }]);
  const [object, ...more] = bundle.objects;
  const edited = object?.manifest.metadata;
  if (
    more.length > 0 ||
    object?.manifest.kind !== kind ||
    edited?.name !== metadata.name ||
    (edited.namespace ?? session.project) !== session.project
  )
    throw refusal(`The text must stay the one ${kind} ${metadata.name} of namespace ${session.project}.`);
  // The text showed whether it is paused, so taking that line out ends the pause.
  const manifest =
    object.manifest.kind === "Deployment"
      ? {
          ...object.manifest,
          spec: {
            ...object.manifest.spec,
            paused: object.manifest.spec.paused ?? (session.store.history.services[name]?.paused && false),
          },
        }
      : object.manifest;
  const summary = await applyObjects(session, [{ ...object, manifest }]);
  const ignored = ignoredText(bundle);
  if (ignored) session.emit({ type: "warning", text: ignored });
  return saying(summary, "edited");
}

/** Each of `pairs` is `CONTAINER=IMAGE` or `*=IMAGE`. */
export async function setImages(session: Session, name: string, pairs: readonly string[]): Promise<ManifestSummary> {
  const { spec, ...head } = deploymentOf(session, name);
  const pod = spec.template.spec;
  const names = [...(pod.initContainers ?? []), ...pod.containers].map((container) => container.name);
  const images = new Map(
    pairs.map((pair) => {
      const [container = "", image] = pair.includes("=") || names.length > 1 ? pair.split(/=(.*)/s) : ["*", pair];
      if (image === undefined || (container !== "*" && !names.includes(container)))
        throw refusal(
          `Deployment ${name} has no container named ${container}.`,
          `Write CONTAINER=IMAGE, with one of: ${names.join(", ")}.`,
        );
      return [container, image];
    }),
  );
  const changed = (container: ContainerSpec): ContainerSpec => ({
    ...container,
    image: images.get(container.name) ?? images.get("*") ?? container.image,
  });
  const template = {
    ...spec.template,
    spec: { ...pod, containers: pod.containers.map(changed), initContainers: pod.initContainers?.map(changed) },
  };
  const { count, paused } = runningRecordOf(session, name);
  const manifest = { ...head, spec: { ...spec, template, replicas: count, paused: spec.paused && Boolean(paused) } };
  const objects = checkObject(Place.of(manifest, `deployment/${name}`));
  return saying(await applyObjects(session, objects, { cause: `set image ${pairs.join(" ")}` }), "image updated");
}

export interface Exposure {
  /** With none, the ports of its containers. */
  readonly ports: readonly { readonly port: number; readonly targetPort?: number | string }[];
  readonly targetPort?: number | string;
  readonly type?: string;
  readonly name?: string;
  readonly appProtocol?: string;
}

export async function exposeDeployment(session: Session, name: string, exposure: Exposure): Promise<ManifestSummary> {
  const deployment = deploymentOf(session, name);
  const { matchLabels, matchExpressions = [] } = selectorOf(deployment);
  if (matchExpressions.length > 0)
    throw refusal(
      `The selector of ${name} has matchExpressions, which a Service cannot have.`,
      "Apply a Service manifest instead.",
    );
  const declared = deployment.spec.template.spec.containers.flatMap(({ ports = [] }) =>
    ports.map(({ containerPort: port, protocol }) => ({ port, protocol })),
  );
  const all = exposure.ports.length > 0 ? exposure.ports : declared;
  if (all.length === 0) throw refusal(`The containers of ${name} name no port.`, "Add --port.");
  const ports = all.map((entry, index) => ({
    name: all.length > 1 ? `port-${index + 1}` : undefined,
    targetPort: exposure.targetPort ?? entry.port,
    appProtocol: exposure.appProtocol,
    ...entry,
  }));
  const metadata = { name: exposure.name ?? name, labels: deployment.metadata.labels };
  const manifest = {
    apiVersion: "v1",
    kind: "Service",
    metadata,
    spec: { type: exposure.type, selector: matchLabels, ports },
  };
  const objects = checkObject(Place.of(manifest, `service/${metadata.name}`));
  return saying(await applyObjects(session, objects, { creates: true }), "exposed");
}

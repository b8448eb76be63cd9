// Configs and secrets. Swarm's cannot change, so each content gets an object of its own, named after its digest.

import { readFile } from "node:fs/promises";
import { createSwarmObject, listSwarmObjects, removeSwarmObject, type SwarmObjectKind } from "#docker";
import type {
  FileDefinition,
  FileReference,
  FileSpec,
  Goal,
  Labels,
  Revision,
  ServiceSpec,
  TaskContainerSpec,
} from "#model";
import { fileDigest, filePath, STACK_LABEL, SWARM_LABEL, stackLabel, swarmTemplate } from "#model";
import type { Host } from "#targets/shared/target";
import { messageOf, refusal } from "#util";
import { cannot } from "../translate/refusals.ts";

const KINDS = ["config", "secret"] as const;

const LARGEST_BYTES = { config: 1000 * 1024 - 1, secret: 500 * 1024 - 1 } as const;

export interface MountedFile extends FileReference {
  readonly kind: SwarmObjectKind;
  readonly path: string;
  /** The name of Swarm's object. */
  readonly object: string;
  readonly digest: string;
  /** Absent where the object must exist already. */
  readonly content?: Buffer;
  readonly labels?: Labels;
}

/** The ID of every config and secret in the Swarm, by `kind name`. */
export type ObjectIds = ReadonlyMap<string, string>;

export async function listObjects({ engine }: Host, names: readonly string[]): Promise<ObjectIds> {
  // A listing has the content of every config, so it is narrowed to the names in question.
  const list = async (kind: SwarmObjectKind): Promise<[string, string][]> => {
    const name = names.flatMap((entry) => (entry.startsWith(`${kind} `) ? entry.slice(kind.length + 1) : []));
    const found = name.length > 0 ? await listSwarmObjects(engine, kind, { name }) : [];
    return found.map(({ ID, Spec }) => [`${kind} ${Spec.Name}`, ID]);
  };
  return new Map((await Promise.all(KINDS.map(list))).flat());
}

const keyOf = (file: FileSpec): string => (file.ConfigName ? `config ${file.ConfigName}` : `secret ${file.SecretName}`);

const filesOf = ({ TaskTemplate: { ContainerSpec } }: ServiceSpec): FileSpec[] =>
  [ContainerSpec.Configs ?? [], ContainerSpec.Secrets ?? []].flat();

export const objectsUsedBy = (spec: ServiceSpec): string[] => filesOf(spec).map(keyOf);

export const withObjectIds = (container: TaskContainerSpec, objects: ObjectIds): TaskContainerSpec => ({
  ...container,
  Configs: container.Configs?.map((file) => ({ ...file, ConfigID: objects.get(keyOf(file)) })),
  Secrets: container.Secrets?.map((file) => ({ ...file, SecretID: objects.get(keyOf(file)) })),
});

interface FileSetting {
  readonly key: string;
  readonly fromFiles: boolean;
  readonly current?: Revision;
  /** A pod's files, by path. */
  readonly contents?: ReadonlyMap<string, Buffer>;
}

/**
 * A goal's configs and secrets. Without `fromFiles` its paths came from history, and must not choose what is read on
 * this machine: such a file keeps the content that `current` has.
 */
export function mountedFiles(
  cluster: Pick<Host, "project" | "emit">,
  { workload, secrets }: Goal,
  { key, fromFiles, current, contents }: FileSetting,
): Promise<MountedFile[]> {
  const { name, definition, resources } = workload;
  const mount = async (kind: SwarmObjectKind, reference: FileReference): Promise<MountedFile> => {
    const { source } = reference;
    const path = filePath(kind, reference);
    const stated: FileDefinition = resources[`${kind}s`]?.[source] ?? {};
    const base = { ...reference, kind, path };
    if (stated.external) return { ...base, object: stated.name ?? source, digest: stated.name ?? source };

    const unreadable = (error: unknown): never => {
      throw refusal(`Service ${name}: ${kind}s.${source}.file cannot be read. ${messageOf(error)}`);
    };
    const read = stated.file && fromFiles ? await readFile(stated.file).catch(unreadable) : undefined;
    const text = stated.content ?? (kind === "secret" && stated.environment ? secrets[source] : undefined);
    const content = contents?.get(path) ?? read ?? (text === undefined ? undefined : Buffer.from(text));
    if (!content) {
      const had = current && filesOf(swarmTemplate(current.pinned).spec).find(({ File }) => File?.Name === path);
      const [object, digest] = [had?.ConfigName ?? had?.SecretName, current?.pinned.files[path]];
      if (!fromFiles && object && digest) return { ...base, object, digest };
      const lack = stated.environment
        ? `needs the variable ${stated.environment}, which is not set`
        : "has no content here: deploy it from the project's files";
      throw refusal(`Service ${name}: ${kind} ${source} ${lack}.`);
    }
    if (content.length === 0 || content.length > LARGEST_BYTES[kind]) {
      const rule = `A ${kind} holds from 1 to ${LARGEST_BYTES[kind]} bytes.`;
      throw cannot(name, `${kind}s.${source}, which has ${content.length} bytes`, rule);
    }
    if (kind === "secret") cluster.emit({ type: "mask", values: [content.toString()] });
    const digest = fileDigest(key, content);
    const object = `${`${cluster.project}_${source}`.slice(0, 47)}-${digest.slice(0, 16)}`;
    return { ...base, object, digest, content, labels: stated.labels };
  };
  return Promise.all(KINDS.flatMap((kind) => (definition[`${kind}s`] ?? []).map((file) => mount(kind, file))));
}

export async function createObject({ engine, project }: Host, file: MountedFile): Promise<void> {
  const Labels = { ...file.labels, [STACK_LABEL.namespace]: project, [SWARM_LABEL.owned]: "true" };
  const body = { Name: file.object, Labels, Data: file.content?.toString("base64") };
  await createSwarmObject(engine, file.kind, body).catch((error) => {
    throw refusal(`Swarm did not take ${file.kind} ${file.source}: ${messageOf(error)}`);
  });
}

/** Removes those that we made and that are not `kept`. Swarm refuses for one that a service still uses. */
export async function removeObjects({ engine, project }: Host, kept: ReadonlySet<string>): Promise<void> {
  for (const kind of KINDS) {
    const found = await listSwarmObjects(engine, kind, { label: [stackLabel(project)] });
    const unused = found.filter(({ Spec }) => Spec.Labels?.[SWARM_LABEL.owned] && !kept.has(`${kind} ${Spec.Name}`));
    await Promise.all(unused.map(({ ID }) => removeSwarmObject(engine, kind, ID)));
  }
}

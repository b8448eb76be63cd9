import { readObjects } from "#history/objects";
import { kindOf, workloadKind } from "#kinds/all";
import { type ObjectRef, objectRef } from "#kinds/kind";
import { liveWorkload, manifestOf, type Summary } from "#model";
import { hider, sensitiveValues, variableSecrets } from "#secrets/sensitive";
import { type Context, recordOf, type Session, withProject } from "#session";
import type { VariableChange } from "#sources/kubernetes/kubectl/variables";
import { containersNamed, referencesTo, withVariableChanges } from "#sources/kubernetes/kubectl/variables";
import { refusal } from "#util";
import { openEditor } from "../manifests/editor.ts";
import { applyChanged, liveManifest, withTypedSecrets } from "./live.ts";
import { notFound } from "./selection.ts";

export interface EnvFlags {
  readonly containers?: string;
  /** A ConfigMap or Secret, each of whose keys gets a variable. */
  readonly from?: ObjectRef;
  readonly keys?: readonly string[];
  readonly prefix?: string;
}

/** A name that history lacks is left to the caller to refuse. */
function objectOf(session: Session, service: string): ObjectRef | undefined {
  const manifest = manifestOf(liveWorkload(session.store.history, service));
  const kind = manifest && kindOf(manifest.kind);
  return kind && objectRef(kind, manifest.metadata.name);
}

async function references({ locking, project }: Session, { from, keys }: EnvFlags): Promise<VariableChange[]> {
  if (!from) return [];
  const { kind, name, key } = from;
  if (!kind.manifest?.restore) throw refusal("--from must name a ConfigMap or a Secret.");
  const stored = (await readObjects(locking.records))[key];
  if (!stored) throw notFound(project, kind, name);
  return referencesTo(kind.name, name, keys ?? Object.keys(stored.values).sort());
}

export function setEnv(
  context: Context<EnvFlags>,
  service: string,
  given: readonly VariableChange[],
): Promise<Summary> {
  const { containers = "*", prefix = "", from } = context.flags;
  const valuesOf = (changes: readonly VariableChange[]): Record<string, string | undefined> =>
    Object.fromEntries(changes.map(({ name, value }) => [name, value]));
  return withProject(withTypedSecrets(context, variableSecrets(valuesOf(given))), "writes", async (session) => {
    const object = objectOf(session, service);
    if (!object && (from || !["*", service].includes(containers)))
      throw refusal(`--from and --containers are for manifests, and none has made ${service}.`);
    const all = [...given, ...(await references(session, context.flags))];
    const changes = all.map((change) => ({ ...change, name: prefix + change.name }));
    const cause = `set env ${changes.map(({ name }) => name).join(", ")}`;
    if (object) {
      const before = await liveManifest(session, object);
      const after = withVariableChanges(before, containers, changes);
      return applyChanged(session, object, [before, after], { cause, result: "env updated" });
    }
    const editor = await openEditor(session, service);
    if (!editor.kind.setVariables) throw refusal(`Service ${service} has no variables to set.`);
    return editor.kind.setVariables(editor, valuesOf(changes), cause);
  });
}

/** The lines of `set env --list`, with secrets hidden. */
export function listEnv(context: Context<EnvFlags>, service: string): Promise<string[]> {
  return withProject(context, "reads", async (session) => {
    const record = recordOf(session, service);
    const { workload } = workloadKind(record.revision.workload).editedRevision(record);
    const hide = hider([...sensitiveValues({ workload }), ...(workload.fromEnvFiles ?? [])], { short: true });
    const line = (name: string, value: string): string => `${name}=${hide(value, `${name}=`)}`;
    const manifest = manifestOf(workload);
    if (!manifest)
      return Object.entries(workload.definition.environment ?? {}).flatMap(([name, value]) =>
        value === null ? [] : line(name, value),
      );
    return containersNamed(manifest, context.flags.containers ?? "*").flatMap(({ name: container, env = [] }) => [
      `# ${manifest.kind} ${manifest.metadata.name}, container ${container}`,
      ...env.map(({ name, value = "", valueFrom }) =>
        valueFrom ? `# ${name} from ${JSON.stringify(valueFrom)}` : line(name, value),
      ),
    ]);
  });
}

// The two seams for kinds: what `get`, `describe`, `apply` and `delete` need of one, and what commands need of a workload.
import type {
  Goal,
  History,
  Manifest,
  ObjectResult,
  Objects,
  Replica,
  Revision,
  ServiceRecord,
  Source,
  StoredObject,
  Summary,
  Workload,
} from "#model";
import { objectKey, podOf } from "#model";
import type { ChangeFlags, ChangeRequest, Context, LiveRecord, Session } from "#session";
import type { Located } from "#sources/kubernetes/place";
import type { Shape } from "#sources/kubernetes/shape";
import type { Target } from "#targets/shared/target";
import type { ExposePlan } from "#traffic/expose/input";
import { omit } from "#util";
import { shownManifest, type Viewer } from "#views/survey";
import { yamlText } from "#views/text";

/** A manifest does not depend on any folder, so its origin is empty. */
export const manifestGoal = (workload: Workload, count: number): Goal => ({
  workload,
  count,
  origin: { directory: "", files: [], envFiles: [] },
  secrets: {},
  hooks: {},
});

export interface Kind {
  /** As a manifest spells it. */
  readonly name: string;
  readonly plural: string;
  readonly group?: string;
  /** kubectl's words for it. */
  readonly spellings: RegExp;
  readonly viewer: Viewer;
  /** Absent for what only a deployment makes. */
  readonly manifest?: ManifestKind;
}

/** As kubectl writes it: `deployment.apps/web`. */
export const qualifiedName = ({ name: kind, group }: Kind, name: string): string =>
  `${kind.toLowerCase()}${group ? `.${group}` : ""}/${name}`;

/** An `apply` under way. */
export interface ApplyContext {
  readonly session: Session;
  readonly replicas: readonly Replica[];
  /** The namespace's stored objects as they will be. */
  readonly objects: Objects;
  /** The goals of the kinds that were applied earlier. */
  readonly goals: readonly Goal[];
}

export interface AppliedGoal extends Goal {
  /** What history is to give as the cause of a new revision. */
  readonly cause?: string;
  /** What the user must accept first. */
  readonly question?: string;
  /** It is recorded, and has no replica until it is resumed. */
  readonly startsPaused?: boolean;
}

/** A kind either runs as a workload, or is stored for pods to use. */
export interface ManifestKind<M extends Manifest = Manifest> {
  readonly versions: readonly string[];
  readonly schema: Shape<M>;
  /** It belongs to no namespace, and is kept with the one that it is applied with. */
  readonly clusterScoped?: true;
  /** Refuses all that the manifest alone shows to be wrong, beyond its schema. */
  check?(object: Located<M>): void;
  workloadName?(name: string): string;
  goals?(objects: readonly Located<M>[], context: ApplyContext): AppliedGoal[] | Promise<AppliedGoal[]>;
  /** The goals for objects that a request affects without naming them. */
  following?(session: Session, request: ChangeRequest): Goal[];
  store?(object: Located<M>): Pick<StoredObject, "values" | "type" | "routes">;
  /** The fields of a manifest that `store` would turn into these values. */
  restore?(values: StoredObject["values"]): object;
  /** No output may show its values. */
  readonly secret?: boolean;
  /** What a manifest means when it comes from `edit`, which showed more than was applied. */
  edited?(manifest: M, record: ServiceRecord): M;
  /** What the user is told once the object is deleted. */
  deletionNote?(namespace: string, name: string): string;
}

export interface ApplyOptions {
  /** It is an error if one of the objects exists. */
  readonly creates?: boolean;
  /** Takes the place of the change-cause annotation. */
  readonly cause?: string;
  /** What is said of an object that has changed. */
  readonly result?: ObjectResult["result"];
}

export type Apply = (session: Session, objects: readonly Located[], options?: ApplyOptions) => Promise<Summary>;

/** A service under the lock, and the ways to roll an edit of it out. */
export interface Editor {
  readonly session: Session;
  readonly record: LiveRecord;
  readonly apply: Apply;
  /** Applies the text of the service's own manifest. */
  applyText(file: string, text: string): Promise<Summary>;
  rollOut(workload: Workload, cause?: string): Promise<Summary>;
}

export interface ExposeFlags extends ChangeFlags {
  readonly image?: string;
  readonly port?: readonly { readonly target: number; readonly published?: string }[];
  readonly http?: boolean;
  readonly http2?: boolean;
  readonly grpc?: boolean;
  readonly tcp?: boolean;
  readonly probe?: string;
  readonly sticky?: boolean;
  readonly trustedProxy?: readonly string[];
  readonly certificate?: string;
  readonly domain?: readonly string[];
  readonly acmeServer?: string;
  readonly acmeEmail?: string;
  readonly acmeRoot?: string;
  readonly force?: boolean;
  readonly targetPort?: string;
  readonly type?: string;
  readonly name?: string;
}

export type ExposeResult = Exclude<ExposePlan, { kind: "needs-mode" }>;

export interface WorkloadKind<W extends Workload = Workload> {
  readonly historyLimitKey: string;
  /** A restart gets the images anew, by their pull policy. */
  readonly pullsOnRestart?: boolean;
  /** The revision that an edit starts from. */
  editedRevision(record: LiveRecord): Revision;
  editText(project: string, record: LiveRecord): string;
  saveEdit(editor: Editor, file: string, text: string): Promise<Summary>;
  /** Each of `images` may begin with `CONTAINER=`. */
  setImages(editor: Editor, images: readonly string[]): Promise<Summary>;
  /** Sets variables, and removes those with no value. Absent where a manifest has them. */
  setVariables?(editor: Editor, values: Readonly<Record<string, string | undefined>>, cause: string): Promise<Summary>;
  expose(context: Context<ExposeFlags>, name: string, apply: Apply): Promise<Summary | ExposeResult>;
  /** One of the `changed` objects whose old values its running replicas keep. */
  staleSource?(workload: W, changed: readonly string[], target: Target): Source | undefined;
  /** What its new replicas need and `objects` lack, in words. */
  missingObject?(workload: W, objects: Objects): string | undefined;
  /** Throws if `delete` may not remove it. */
  checkDelete?(project: string, name: string): void;
}

/** As in Kubernetes, an object is what was last applied, whether or not that worked. */
export const MANIFEST_WORKLOAD = {
  historyLimitKey: "revisionHistoryLimit",
  editedRevision: ({ revision }) => revision,
  editText: (project, record) =>
    `# Saving rolls the change out. An empty or unchanged file changes nothing.\n${yamlText(shownManifest(project, record))}`,
  saveEdit: (editor, file, text) => editor.applyText(file, text),
} satisfies Partial<WorkloadKind>;

export interface ObjectRef {
  readonly kind: Kind;
  readonly name: string;
  /** Its key among the stored objects. */
  readonly key: string;
  /** The workload that runs it. Empty for a kind that is only stored. */
  readonly service: string;
}

export function objectRef(kind: Kind, name: string): ObjectRef {
  return { kind, name, key: objectKey(kind.name, name), service: kind.manifest?.workloadName?.(name) ?? "" };
}

/** What `apply` compares to tell a changed workload from an unchanged one. */
export function appliedState({ services }: History, workload: Workload | undefined, count?: number): unknown {
  if (!workload || workload.kind === "Compose") return undefined;
  const { manifest, image } = workload;
  const record = services[workload.name];
  // Only pods have a count of their own. On a Swarm, a gateway's is that of the nodes.
  const pods = podOf(workload) && (count ?? record?.count);
  return [{ ...manifest, spec: omit(manifest.spec ?? {}, "replicas", "paused") }, image, pods, Boolean(record?.paused)];
}

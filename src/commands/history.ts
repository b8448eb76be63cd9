import { workloadYaml } from "../compose/editable.ts";
import { liveHolder } from "../history/lock.ts";
import { mapValues, same } from "../model/data.ts";
import type { ContainerHook, Environment } from "../model/definition.ts";
import { refusal } from "../model/errors.ts";
import type { Revision, ServiceRecord } from "../model/history.ts";
import { setName } from "../model/identity.ts";
import { hider, sensitiveValues } from "../model/sensitive.ts";
import { copiedFiles } from "../model/traits.ts";
import type { Workload } from "../model/workload.ts";
import { byHistory } from "./by-history.ts";
import type { ChangeFlags, Context } from "./context.ts";
import { type Session, withSession } from "./session.ts";
import { recordOf } from "./stored.ts";

export interface HistoryFlags extends ChangeFlags {
  readonly revision?: number;
  readonly showSecrets?: boolean;
}

export interface RevisionView extends Pick<Revision, "time" | "user" | "cause" | "outcome"> {
  readonly revision: number;
  readonly current: boolean;
  readonly replicaSet: string;
  readonly image: string;
  readonly imageId: string;
  readonly imageDigest?: string;
}

export interface HistoryView {
  readonly service: string;
  readonly revisions: readonly RevisionView[];
  /** It is a Kubernetes Deployment. */
  readonly deployment?: true;
  /** With `--revision`: its unified diff from the revision before. */
  readonly diff?: string;
}

/** A rollout whose process has died still reads `rolling` in history. */
export async function isAbandoned({ locking }: Session, record: ServiceRecord): Promise<boolean> {
  return record.state === "rolling" && (await liveHolder(locking))?.run !== record.run;
}

export const revisionViews = (record: ServiceRecord, abandoned: boolean): RevisionView[] =>
  record.revisions.map(({ number, time, user, cause, outcome, workload, pinned }) => ({
    revision: number,
    current: number === record.current && record.removed === undefined,
    time,
    user,
    cause,
    outcome: abandoned && outcome === "rolling" ? "interrupted" : outcome,
    replicaSet: setName(workload.name, pinned),
    image: workload.image,
    imageId: pinned.imageId,
    imageDigest: pinned.imageDigest,
  }));

export function history(context: Context, service: string, flags: HistoryFlags): Promise<HistoryView> {
  return withSession(context, flags, byHistory(context, flags, "reads"), async (session) => {
    const record = recordOf(session, service);
    const revisions = revisionViews(record, await isAbandoned(session, record));
    const deployment = record.revision.workload.pod && true;
    if (!flags.revision) return { service, deployment, revisions };
    const index = record.revisions.findIndex(({ number }) => number === flags.revision);
    const [before, after] = [record.revisions[index - 1], record.revisions[index]];
    if (!after)
      throw refusal(
        `Service ${service} has no revision ${flags.revision}.`,
        `History has ${revisions.map((view) => view.revision).join(", ")}.`,
      );
    return {
      service,
      deployment,
      revisions: revisions.slice(index, index + 1),
      diff: await diffOf(before, after, Boolean(flags.showSecrets)),
    };
  });
}

async function diffOf(before: Revision | undefined, after: Revision, showSecrets: boolean): Promise<string> {
  const { createTwoFilesPatch, FILE_HEADERS_ONLY } = await import("diff");
  const { templateYaml } = await import("../kubernetes/template-text.ts");
  const partial = before?.workload.reconstructed || after.workload.reconstructed;
  const hide = hider([before ?? after, after].flatMap(sensitiveValues));
  const text = (revision: Revision, other: Revision | undefined, mark: string): string => {
    const { workload, pinned } = revision;
    if (workload.pod)
      return `# image ID: ${pinned.imageId}\n${templateYaml(workload, other?.workload, showSecrets ? undefined : mark)}`;
    const { environment } = workload.definition;
    // Of a container that Compose made, only these can be compared with a definition.
    const comparable = partial ? { ...workload, definition: { environment }, resources: {} } : workload;
    const secrets = copiedFiles(workload)
      .filter(({ kind, path }) => kind === "secret" && other && other.pinned.files[path] !== pinned.files[path])
      .map(({ source }) => `# secret ${source}: ${mark}\n`);
    return `# image ID: ${pinned.imageId}\n${secrets.join("")}${showSecrets ? workloadYaml(comparable) : workloadYaml(masked(comparable, other?.workload, mark), hide)}`;
  };
  const [from, to] = [
    before ? text(before, after, "<hidden: old value>") : "",
    text(after, before, "<hidden: new value>"),
  ];
  return createTwoFilesPatch(
    before ? `revision ${before.number}` : "nothing",
    `revision ${after.number}`,
    from,
    to,
    "",
    "",
    { headerOptions: FILE_HEADERS_ONLY },
  );
}

/** Hides values. One that differs from `other`'s shows as `mark`, so that a diff still has its line. */
export function masked(workload: Workload, other?: Workload, mark: string = "<hidden>"): Workload {
  const hide = (value: unknown, counterpart: unknown): string =>
    !other || same(value, counterpart) ? "<hidden>" : mark;
  const variables = (own: Environment | undefined, others: Environment | undefined): Environment | undefined =>
    own && mapValues(own, (value, key) => (value === null ? null : hide(value, others?.[key])));
  const { definition, resources } = workload;
  const hooks = (key: "pre_start" | "post_start" | "pre_stop"): ContainerHook[] | undefined =>
    definition[key]?.map((hook, index) => ({
      ...hook,
      environment: variables(hook.environment, other?.definition[key]?.[index]?.environment),
    }));
  const build = definition.build as { readonly args?: Environment } | undefined;
  return {
    ...workload,
    definition: {
      ...definition,
      environment: variables(definition.environment, other?.definition.environment),
      build: build && { ...build, args: variables(build.args, (other?.definition.build as typeof build)?.args) },
      pre_start: hooks("pre_start"),
      post_start: hooks("post_start"),
      pre_stop: hooks("pre_stop"),
    },
    resources: {
      ...resources,
      configs: mapValues(resources.configs, (config, key) => ({
        ...config,
        content: config.content && hide(config.content, other?.resources.configs?.[key]?.content),
      })),
    },
  };
}

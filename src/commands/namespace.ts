// Runs a command on the objects of manifest files, namespace by namespace.

import type { Summary } from "#model/events";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { type Session, withSession } from "#session/session";
import { type Inputs, readInputs } from "#sources/kubernetes/files";
import { byNamespace, ignoredText, type Located, readBundle } from "#sources/kubernetes/manifests";
import { refusal } from "#util/errors";

/** Manifests state no order, and a pod may not turn ready until another deployment has started. */
const PARALLEL = 64;

export interface ObjectResult {
  /** As kubectl writes it: `deployment.apps/web`. */
  readonly object: string;
  readonly result: "created" | "configured" | "unchanged" | "deleted" | "exposed" | "edited" | "image updated";
}

export interface ManifestSummary extends Summary {
  readonly objects: readonly ObjectResult[];
}

export const resultOf = (
  { kind, metadata }: { readonly kind: string; readonly metadata: { readonly name: string } },
  result: ObjectResult["result"],
): ObjectResult => ({
  object: `${kind.toLowerCase()}${kind === "Deployment" ? ".apps" : ""}/${metadata.name}`,
  result,
});

export const idleSummary = ({ project, flags }: Session): Summary => ({
  project,
  result: flags.dryRun ? "dry-run" : "ok",
  plan: { project, resources: [], services: [], questions: [] },
  services: [],
});

export async function inNamespaces(
  context: Context,
  flags: ChangeFlags,
  inputs: Inputs,
  work: (session: Session, objects: readonly Located[]) => Promise<ManifestSummary>,
  mentionsIgnored: boolean = true,
): Promise<ManifestSummary | undefined> {
  if (inputs.paths.length === 0)
    throw refusal("Name the manifests with -f.", "It takes a file, a folder, or - for standard input.");
  const bundle = readBundle(await readInputs(inputs));
  const groups = [...byNamespace(bundle.objects, flags.projectName)];
  const run = (
    context: Context,
    namespace: string,
    objects: readonly Located[],
    dryRun?: boolean,
  ): Promise<ManifestSummary> => {
    const own = {
      ...flags,
      namespace,
      projectName: namespace,
      file: undefined,
      dryRun,
      parallel: flags.parallel ?? PARALLEL,
    };
    return withSession(context, own, byHistory(context, own, "writes"), (session) => work(session, objects));
  };
  // No namespace changes unless all can.
  if (groups.length > 1 && !flags.dryRun)
    for (const [namespace, objects] of groups) await run({ ...context, emit: () => {} }, namespace, objects, true);

  let total: ManifestSummary | undefined;
  try {
    for (const [namespace, objects] of groups) {
      const summary = await run(context, namespace, objects, flags.dryRun);
      total = total ? joined(total, summary) : summary;
      if (summary.result === "failed" || summary.result === "interrupted") break;
    }
  } finally {
    const text = mentionsIgnored && ignoredText(bundle);
    if (text) context.emit({ type: "warning", text });
  }
  return total;
}

const joined = (a: ManifestSummary, b: ManifestSummary): ManifestSummary => ({
  ...b,
  project: `${a.project},${b.project}`,
  plan: {
    ...b.plan,
    resources: [...a.plan.resources, ...b.plan.resources],
    services: [...a.plan.services, ...b.plan.services],
  },
  services: [...a.services, ...b.services],
  objects: [...a.objects, ...b.objects],
});

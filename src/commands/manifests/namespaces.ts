// Runs a command on the objects of manifest files, namespace by namespace.

import { byNamespace, ignoredText, readBundle } from "#kinds/bundle";
import { withoutIgnoredIngresses } from "#kinds/network/ingress";
import type { Summary } from "#model";
import { type Context, type Session, withProject } from "#session";
import { type Inputs, readInputs } from "#sources/kubernetes/files";
import type { Located } from "#sources/kubernetes/place";
import { refusal } from "#util";

/** Manifests state no order, and a pod may not turn ready until another deployment has started. */
const PARALLEL = 64;

export const idleSummary = ({ project, flags }: Session): Summary => ({
  project,
  result: flags.dryRun ? "dry-run" : "ok",
  plan: { project, resources: [], services: [], questions: [] },
  services: [],
});

export async function inNamespaces(
  context: Context,
  inputs: Inputs,
  work: (session: Session, objects: readonly Located[]) => Promise<Summary>,
  mentionsIgnored: boolean = true,
): Promise<Summary | undefined> {
  if (inputs.paths.length === 0)
    throw refusal("Name the manifests with -f.", "It takes a file, a folder, or - for standard input.");
  const { flags } = context;
  const bundle = readBundle(await readInputs(inputs));
  const groups = calledFirst(byNamespace(withoutIgnoredIngresses(bundle.objects, context.cli.env), flags.projectName));
  const shared = { ...flags, file: undefined, parallel: flags.parallel ?? PARALLEL };
  const run = (context: Context, namespace: string, dryRun?: boolean): Promise<Summary> =>
    withProject(
      { ...context, manifests: groups, flags: { ...shared, namespace, projectName: namespace, dryRun } },
      "writes",
      (session) => work(session, groups.get(namespace) ?? []),
    );
  // No namespace changes unless all can.
  if (groups.size > 1 && !flags.dryRun)
    for (const namespace of groups.keys()) await run({ ...context, emit: () => {} }, namespace, true);

  try {
    return await inTurn([...groups.keys()].map((namespace) => () => run(context, namespace, flags.dryRun)));
  } finally {
    const text = mentionsIgnored && ignoredText(bundle);
    if (text) context.emit({ type: "warning", text });
  }
}

/** A pod may wait for a Service of another namespace, so one whose Service is named goes before those that name it. */
function calledFirst(groups: ReadonlyMap<string, readonly Located[]>): Map<string, readonly Located[]> {
  const [seen, order] = [new Set<string>(), new Map<string, readonly Located[]>()];
  const visit = (namespace: string): void => {
    if (seen.has(namespace)) return;
    seen.add(namespace);
    const own = groups.get(namespace) ?? [];
    const text = groups.size > 1 ? JSON.stringify(own.map(({ manifest }) => manifest)) : "";
    for (const [other, objects] of groups)
      if (
        objects.some(
          ({ manifest: { kind, metadata } }) => kind === "Service" && text.includes(`${metadata.name}.${other}`),
        )
      )
        visit(other);
    order.set(namespace, own);
  };
  for (const namespace of groups.keys()) visit(namespace);
  return order;
}

/** Does one after the other, until one fails. */
export async function inTurn(steps: readonly (() => Promise<Summary>)[]): Promise<Summary | undefined> {
  let total: Summary | undefined;
  for (const step of steps) {
    const summary = await step();
    total = total ? joined(total, summary) : summary;
    if (summary.result === "failed" || summary.result === "interrupted") break;
  }
  return total;
}

export const joined = (a: Summary, b: Summary): Summary => ({
  ...b,
  project: a.project === b.project ? a.project : `${a.project},${b.project}`,
  plan: {
    ...b.plan,
    resources: [...a.plan.resources, ...b.plan.resources],
    services: [...a.plan.services, ...b.plan.services],
  },
  services: [...a.services, ...b.services],
  objects: [a.objects ?? [], b.objects ?? []].flat(),
});

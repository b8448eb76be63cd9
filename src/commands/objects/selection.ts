// Finds the objects that a command names: by kind and name, by labels, in one namespace or in all.

import { Engine } from "#docker";
import { NAMESPACE, POD } from "#kinds/all";
import type { Kind } from "#kinds/kind";
import { Concealer } from "#secrets/concealer";
import { type Context, withProject } from "#session";
import { hasFields, hasLabels, type Requirement } from "#sources/kubernetes/kubectl/selectors";
import { projectNames } from "#targets/project-names";
import { allDone, isProblem, messageOf, type Problem, refusal, unique } from "#util";
import { type Item, labelsOf, resourceOf, type Survey, survey } from "#views/survey";

export interface Wanted {
  readonly kind: Kind;
  /** With none, all of the kind. */
  readonly name?: string;
  /** Set where a manifest names it. */
  readonly namespace?: string;
}

export interface Selection {
  readonly wanted: readonly Wanted[];
  readonly labels?: readonly Requirement[];
  readonly fields?: readonly Requirement[];
  readonly allNamespaces?: boolean;
}

export interface Found {
  readonly kind: Kind;
  readonly item: Item;
  readonly namespace: string;
  readonly survey: Survey;
}

export interface Matches {
  readonly found: readonly Found[];
  /** One for each name that nothing has. */
  readonly missing: readonly Problem[];
}

export const picks = (item: Item, name: string): boolean => item.name === name || item.deployment === name;

export const notFound = (project: string, kind: Kind, name: string): Problem =>
  refusal(
    `${kind === NAMESPACE ? "This engine" : `Project ${project}`} has no ${kind.name.toLowerCase()} named ${name}.`,
    `\`docker orchestrate get ${kind.plural}\` lists them.`,
  );

/** The context for a namespace that a manifest or a listing has named. */
export const inNamespace = <C extends Context>(context: C, namespace: string): C => ({
  ...context,
  flags: { ...context.flags, file: undefined, namespace, projectName: namespace },
});

/** What one project has of the selection. */
export async function matchesIn(surveyed: Survey, { wanted, labels = [], fields = [] }: Selection): Promise<Matches> {
  const { project: namespace } = surveyed.session;
  const kinds = unique(wanted.map(({ kind }) => kind));
  const lists = await Promise.all(kinds.map((kind) => kind.viewer.list(surveyed)));
  const missing: Problem[] = [];
  const picked = new Map<Item, Kind>();
  for (const { kind, name } of wanted) {
    const all = lists[kinds.indexOf(kind)] ?? [];
    const exact = all.filter((item) => item.name === name);
    const items = exact.length > 0 ? exact : all.filter((item) => name === undefined || picks(item, name));
    // A deployment may have none of what it makes.
    const isOwner = kind === POD || (!kind.manifest && kind !== NAMESPACE);
    if (name !== undefined && items.length === 0 && !(isOwner && surveyed.deployments.some((one) => one.name === name)))
      missing.push(notFound(namespace, kind, name));
    for (const item of items) picked.set(item, kind);
  }
  const found = [...picked]
    .filter(([item]) => hasLabels(labels, labelsOf(item)) && hasFields(fields, resourceOf(item)))
    .map(([item, kind]) => ({ kind, item, namespace, survey: surveyed }));
  return { found, missing };
}

/** `look` can be called again and again, over one connection. */
export async function withSelection<R>(
  given: Context,
  selection: Selection,
  work: (look: () => Promise<Matches>) => Promise<R>,
): Promise<R> {
  const engine = Engine.connect(given.cli);
  const shared = { ...given, engine };
  /** Known after the first look, so that the files are read only once. */
  let current: string | undefined;
  const warned = new Set<string>();
  const lookIn = (namespace: string | undefined, wanted: readonly Wanted[]): Promise<Matches> => {
    const name = namespace ?? current;
    // One for all looks would keep each look's history.
    const context = name ? { ...inNamespace(shared, name), concealer: new Concealer() } : shared;
    return withProject(context, "reads", async (session) => {
      if (!namespace) current = session.project;
      return matchesIn(await survey(session), { ...selection, wanted });
    });
  };
  const lookEverywhere = async (wanted: readonly Wanted[]): Promise<Matches[]> =>
    allDone(
      (await projectNames(await engine)).map((name) =>
        lookIn(name, wanted).catch((error): Matches => {
          // One project must not hide the others.
          if (!isProblem(error, "refused")) throw error;
          if (!warned.has(name)) given.emit({ type: "warning", text: `${name} is left out. ${messageOf(error)}` });
          warned.add(name);
          return { found: [], missing: [] };
        }),
      ),
    );
  const look = async (): Promise<Matches> => {
    // A namespace is looked for in itself.
    const placeOf = ({ kind, name, namespace }: Wanted): string | undefined =>
      kind === NAMESPACE ? (name ?? "*") : selection.allNamespaces ? "*" : namespace;
    const looks = unique(selection.wanted.map(placeOf)).map(async (place) => {
      const wanted = selection.wanted.filter((one) => placeOf(one) === place);
      return place === "*" ? lookEverywhere(wanted) : [await lookIn(place, wanted)];
    });
    const all = (await allDone(looks)).flat();
    return { found: all.flatMap(({ found }) => found), missing: all.flatMap(({ missing }) => missing) };
  };
  try {
    return await work(look);
  } finally {
    (await engine.catch(() => undefined))?.close();
  }
}

/** Tells an object from all others, and from an earlier one of its name. */
export const identityOf = ({ kind, item, namespace }: Found): string =>
  [namespace, kind.name, item.name, resourceOf(item).metadata?.uid].join("/");

import type { Kind } from "#kinds/kind";
import { type Context, withProject } from "#session";
import { type Problem, refusal } from "#util";
import { type Item, type Survey, survey } from "#views/survey";

/** With no value, it asks whether the label is there. */
export interface LabelTest {
  readonly key: string;
  readonly value?: string;
  readonly wanted: boolean;
}

export interface Listing {
  readonly kind: Kind;
  readonly items: readonly Item[];
}

export const picks = (item: Item, name: string): boolean => item.name === name || item.deployment === name;

export const notFound = ({ session }: Survey, kind: Kind, name: string, hint?: string): Problem =>
  refusal(`Project ${session.project} has no ${kind.name.toLowerCase()} named ${name}.`, hint);

export function get(
  context: Context<{ readonly selector?: readonly LabelTest[] }>,
  kinds: readonly Kind[],
  names: readonly string[],
): Promise<Listing[]> {
  const selected = ({ labels = {} }: Item): boolean =>
    (context.flags.selector ?? []).every(
      ({ key, value, wanted }) => wanted === (value === undefined ? Object.hasOwn(labels, key) : labels[key] === value),
    );
  return withProject(context, "reads", async (session) => {
    const found = await survey(session);
    const list = async (kind: Kind): Promise<Listing> => ({
      kind,
      items: named(found, kind, await kind.viewer.list(found), names).filter(selected),
    });
    return Promise.all(kinds.map(list));
  });
}

/** With no name, all. */
export function named<T extends Item>(found: Survey, kind: Kind, items: readonly T[], names: readonly string[]): T[] {
  // A deployment may have none of what it makes.
  const owners = kind.manifest ? [] : found.deployments;
  const unknown = names.find((name) => ![...items, ...owners].some((item) => picks(item, name)));
  if (unknown !== undefined) throw notFound(found, kind, unknown);
  return items.filter((item) => names.length === 0 || names.some((name) => picks(item, name)));
}

/** An object that came from a manifest is shown as one. */
export const itemData = (kind: Kind, item: Item): object => item.manifest ?? { kind: kind.name.toLowerCase(), ...item };

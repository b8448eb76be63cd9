import type { Kind } from "#kinds/kind";
import { type Context, withProject } from "#session";
import { type Item, survey } from "#views/survey";
import { itemData, notFound, picks } from "./get.ts";

/** With no names, all of that kind. */
export function describe(
  context: Context,
  kind: Kind,
  names: readonly string[],
): Promise<{ readonly data: object; readonly text: string }[]> {
  return withProject(context, "reads", async (session) => {
    const found = await survey(session);
    const all = await kind.viewer.list(found);
    const named = (name: string): Item[] => {
      const exact = all.filter((item) => item.name === name);
      const items = exact.length > 0 ? exact : all.filter((item) => picks(item, name));
      if (items.length === 0)
        throw notFound(found, kind, name, `\`docker orchestrate get ${kind.plural}\` lists them.`);
      return items;
    };
    return (names.length > 0 ? names.flatMap(named) : all).map((item) => ({
      data: itemData(kind, item),
      ...kind.viewer.describe(item, found),
    }));
  });
}

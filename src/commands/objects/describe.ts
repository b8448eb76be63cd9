import type { Context } from "#session";
import { get, itemData } from "./get.ts";
import type { Selection } from "./selection.ts";

export const describe = async (
  context: Context<{ readonly ignoreNotFound?: boolean }>,
  selection: Selection,
): Promise<{ readonly data: object; readonly text: string }[]> =>
  (await get(context, selection)).map((found) => ({
    data: itemData(found, true),
    ...found.kind.viewer.describe(found.item, found.survey),
  }));

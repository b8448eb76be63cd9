import { POD } from "#kinds/all";
import type { Context } from "#session";
import { canonical, sleep } from "#util";
import { ownData, resourceOf } from "#views/survey";
import { type Found, identityOf, type Matches, type Selection, withSelection } from "./selection.ts";

const POLL_MS = 500;

type GetContext = Context<{ readonly ignoreNotFound?: boolean }>;

function checked({ flags }: GetContext, { found, missing }: Matches): readonly Found[] {
  if (missing[0] && !flags.ignoreNotFound) throw missing[0];
  return found;
}

export const get = (context: GetContext, selection: Selection): Promise<readonly Found[]> =>
  withSelection(context, selection, async (look) => checked(context, await look()));

/** A pod that has gone is shown once more, as kubectl last shows it. */
function asGone(found: Found): Found {
  const resource = resourceOf(found.item);
  const metadata = { ...resource.metadata, deletionTimestamp: new Date().toISOString() };
  const marked = { [found.item.manifest ? "manifest" : "resource"]: { ...resource, metadata } };
  const stopped = found.kind === POD && { status: "Terminating", ready: false };
  return { ...found, item: { ...found.item, ...marked, ...stopped } };
}

/** Reports what there is, and then each object that changes, until Ctrl-C. */
export function watch(
  context: GetContext,
  selection: Selection,
  report: (changed: readonly Found[], first: boolean) => void,
): Promise<never> {
  const stateOf = (found: Found | undefined): string => canonical(found ? resourceOf(found.item) : null);
  return withSelection(context, selection, async (look) => {
    let before = checked(context, await look());
    report(before, true);
    for (;;) {
      await sleep(POLL_MS, context.signal);
      const { found } = await look();
      const gone = new Map(before.map((one) => [identityOf(one), one]));
      const changed = found.filter((one) => stateOf(gone.get(identityOf(one))) !== stateOf(one));
      for (const one of found) gone.delete(identityOf(one));
      if (changed.length + gone.size > 0) report([...[...gone.values()].map(asGone), ...changed], false);
      before = found;
    }
  });
}

/** An object that came from a manifest is shown as one. With `own`, what a workload made is in our own shape. */
export const itemData = ({ kind, item }: Found, own: boolean = false): object =>
  item.manifest && !(own && item.deployment) ? item.manifest : { kind: kind.name.toLowerCase(), ...ownData(item) };

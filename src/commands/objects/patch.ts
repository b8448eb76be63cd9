import type { ObjectRef } from "#kinds/kind";
import type { Summary } from "#model";
import { statedSecrets } from "#secrets/sensitive";
import { type Context, withProject } from "#session";
import { type PatchType, patched } from "#sources/kubernetes/kubectl/patch";
import { applyChanged, liveManifest, withTypedSecrets } from "./live.ts";

export const patch = (context: Context, object: ObjectRef, change: unknown, type: PatchType): Promise<Summary> =>
  withProject(withTypedSecrets(context, statedSecrets(change)), "writes", async (session) => {
    const before = await liveManifest(session, object);
    return applyChanged(session, object, [before, await patched(before, change, type)], { result: "patched" });
  });

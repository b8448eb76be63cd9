import type { Summary } from "#model/events";
import { imageIn, isImageReference } from "#model/images";
import type { ChangeFlags, Context } from "#session/context";
import { withProject } from "#session/find-project";
import { refusal } from "#util/errors";
import { openEditor } from "./editor.ts";

/** Each of `images` may begin with `CONTAINER=`. */
export function setImage(
  context: Context,
  service: string,
  images: readonly string[],
  flags: ChangeFlags,
): Promise<Summary> {
  const bad = images.map(imageIn).find((image) => !isImageReference(image));
  if (bad !== undefined) throw refusal(`"${bad}" is not an image reference.`);
  return withProject(context, flags, "writes", async (session) => {
    const editor = await openEditor(session, service);
    return editor.kind.setImages(editor, images);
  });
}

import { imageIn, isImageReference, type Summary } from "#model";
import { type Context, withProject } from "#session";
import { refusal } from "#util";
import { openEditor } from "./editor.ts";

/** Each of `images` may begin with `CONTAINER=`. */
export function setImage(context: Context, service: string, images: readonly string[]): Promise<Summary> {
  const bad = images.map(imageIn).find((image) => !isImageReference(image));
  if (bad !== undefined) throw refusal(`"${bad}" is not an image reference.`);
  return withProject(context, "writes", async (session) => {
    const editor = await openEditor(session, service);
    return editor.kind.setImages(editor, images);
  });
}

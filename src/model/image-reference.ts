const HOST = String.raw`(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?`;
const PART = String.raw`[a-z\d]+(?:(?:\.|__?|-+)[a-z\d]+)*`;
const REFERENCE = new RegExp(
  String.raw`^(?![.-])(?:${HOST}/)?${PART}(?:/${PART})*(?::\w[\w.-]{0,127})?(?:@[\w+.-]+:[\da-fA-F]{32,})?$`,
);

/** By the grammar that Docker has for `[HOST/]NAME[:TAG][@DIGEST]`. */
export const isImageReference = (text: string): boolean => REFERENCE.test(text);

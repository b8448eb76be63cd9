const UNITS = ["B", "kB", "MB", "GB", "TB"];

/** In powers of 1,000, as Docker shows sizes. */
export function formatBytes(bytes: number): string {
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${UNITS[power]}`;
}

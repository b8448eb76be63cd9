import { createHash } from "node:crypto";

/** Choices that depend only on the key. */
export function random(key) {
  let drawn = 0;
  const fraction = () => createHash("sha256").update(`${key}/${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (low, high) => low + Math.floor(fraction() * (high - low + 1));
  return {
    between,
    chance: (share) => fraction() < share,
    pick: (items) => items[between(0, items.length - 1)],
    weighted(items, weightOf) {
      let rest = fraction() * items.reduce((sum, item) => sum + weightOf(item), 0);
      return items.find((item) => {
        rest -= weightOf(item);
        return rest < 0;
      });
    },
  };
}

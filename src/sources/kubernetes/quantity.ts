import type { Shape } from "./shape.ts";

const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;

/** The amount that `500m`, `64Mi` or `1e3` stands for. NaN if it is no quantity. */
export function amountOf(value: string | number): number {
  const [, digits, binary, decimal, exponent] = QUANTITY.exec(String(value)) ?? [];
  if (binary) return Number(digits) * 1024 ** ("KMGTPE".indexOf(binary) + 1);
  return Number(`${digits}e${decimal ? 3 * ("num kMGTPE".indexOf(decimal) - 3) : (exponent ?? 0)}`);
}

export const quantity: Shape<string | number> = (at) => {
  const { value } = at;
  if ((typeof value === "string" || typeof value === "number") && Number.isFinite(amountOf(value))) return value;
  return at.refuse("must be a quantity, such as 500m, 2 or 128Mi.");
};

import { BlockList, isIP } from "node:net";

/** Whether the first address of `inner` lies in `outer`. Each is an address or a subnet, in any spelling. */
export function startsIn(outer: string, inner: string): boolean {
  const [[address = "", bits], [first = ""]] = [outer.split("/"), inner.split("/")];
  const version = isIP(address);
  if (version === 0 || version !== isIP(first)) return false;
  const [range, family, all] = [new BlockList(), version === 4 ? "ipv4" : "ipv6", version === 4 ? 32 : 128] as const;
  const prefix = Number(bits ?? all);
  // The engine names a malformed subnet better than we could.
  if (!Number.isInteger(prefix) || prefix < 0 || prefix > all) return false;
  range.addSubnet(address, prefix, family);
  return range.check(first, family);
}

export const subnetsOverlap = (a: string, b: string): boolean => startsIn(a, b) || startsIn(b, a);

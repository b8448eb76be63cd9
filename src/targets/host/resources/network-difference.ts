// Whether a network is what its definition asks for. Pure.

import { LABEL, type Network, type NetworkDefinition } from "#model";
import { filterEntries, same, startsIn } from "#util";

/** The engine respells addresses: in lower case, without leading zeros, and a range by its first address. */
function sameAddress(wanted: string | undefined, actual: string = ""): boolean {
  if (wanted === undefined || wanted === actual) return true;
  const [bits, foundBits] = [wanted, actual].map((text) => text.split("/")[1]);
  return (!bits || Number(bits) === Number(foundBits)) && startsIn(wanted, actual);
}

const hasPools = ({ ipam }: NetworkDefinition, { IPAM }: Network): boolean =>
  (ipam?.config ?? []).every((pool) =>
    IPAM.Config?.some(
      ({ Subnet, Gateway, IPRange }) =>
        sameAddress(pool.subnet, Subnet) && sameAddress(pool.gateway, Gateway) && sameAddress(pool.ip_range, IPRange),
    ),
  );

/**
 * Names what the definition asks for and the network lacks. What the engine chose by itself is no difference, so a
 * setting that was taken out shows only against the definition that was deployed `before`.
 */
export function networkDifference(
  wanted: NetworkDefinition,
  actual: Network,
  before?: NetworkDefinition,
): string | undefined {
  const stated = (value: unknown, found: unknown): boolean => value === undefined || value === found;
  const hasOption = ([key, value]: [string, string]): boolean => actual.Options?.[key] === String(value);
  const dropped = Object.entries(before?.driver_opts ?? {}).filter(([key]) => !(key in (wanted.driver_opts ?? {})));
  const agreement: Record<string, boolean> = {
    driver: stated(wanted.driver ?? (before?.driver && "bridge"), actual.Driver),
    driver_opts: Object.entries(wanted.driver_opts ?? {}).every(hasOption) && !dropped.some(hasOption),
    internal: (wanted.internal ?? false) === actual.Internal,
    attachable: (wanted.attachable ?? false) === actual.Attachable,
    enable_ipv4: stated(
      wanted.enable_ipv4 ?? (before?.enable_ipv4 === false || undefined),
      actual.EnableIPv4 ?? wanted.enable_ipv4 ?? true,
    ),
    enable_ipv6: stated(wanted.enable_ipv6 ?? (before?.enable_ipv6 ? false : undefined), actual.EnableIPv6),
    labels: same(
      wanted.labels ?? {},
      filterEntries(actual.Labels ?? {}, (key) => !key.startsWith("com.docker.compose.") && key !== LABEL.block),
    ),
    ipam:
      hasPools(wanted, actual) &&
      !(before?.ipam?.config?.length && !wanted.ipam?.config?.length && hasPools(before, actual)),
  };
  return Object.keys(agreement).find((key) => !agreement[key]);
}

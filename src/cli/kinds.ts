// kubectl's spellings of the kinds of resource.
import type { Listing } from "#commands/get";
import { refusal } from "#util/errors";

export type Kind = Listing["kind"];

const SPELLINGS: Readonly<Record<Kind, RegExp>> = {
  deployments: /^(deployments?|deploy)(\.apps|\.v1\.apps|\.extensions)?$/i,
  replicasets: /^(replicasets?|rs)(\.apps)?$/i,
  pods: /^(pods?|po)$/i,
  services: /^(services?|svc)$/i,
  configmaps: /^(configmaps?|cm)$/i,
  secrets: /^secrets?$/i,
  persistentvolumeclaims: /^(persistentvolumeclaims?|pvc)$/i,
};
export const KINDS = Object.keys(SPELLINGS) as Kind[];

export const kindOf = (word: string): Kind | undefined => KINDS.find((kind) => SPELLINGS[kind].test(word));

/** Reads `pods`, `pod NAME`, `pod/NAME`, `deploy,rs` and `all`. */
export function kindsAndNames([first = "", ...rest]: readonly string[]): [Kind[], string[]] {
  const [kinds = "", name] = first.split(/\/(.*)/s);
  const found = kinds.split(",").flatMap((word) => {
    const kind = word === "all" ? KINDS.slice(0, 4) : kindOf(word);
    if (!kind) throw refusal(`"${word}" is not a kind of resource.`, `There are: ${KINDS.join(", ")}.`);
    return kind;
  });
  return [found, [name ?? [], rest.map((word) => word.replace(`${kinds}/`, ""))].flat()];
}

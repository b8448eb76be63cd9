// Reads the ports and Traefik labels that the user's files give a service, and moves them to its gateway.
import type { Document, Node } from "yaml";
import { isAlias, isMap, isNode, isPair, isScalar, isSeq, Scalar, visit, YAMLSeq } from "yaml";
import type { PortDefinition } from "#model";
import { gatewayName } from "../gateway/layout.ts";
import { isTraefikLabel } from "./traefik-labels.ts";
import { appendEntries, insertAhead, keyOf, parseYaml, removeEntry, Uneditable } from "./yaml-splice.ts";

/** What one file says of a service's ports and Traefik labels, as it is written, with variables and comments. */
export interface Written {
  readonly ports?: YAMLSeq;
  /** As `key=value`, whichever form the file has. */
  readonly labels: readonly Scalar<string>[];
}

export function readWritten(text: string, service: string, withLabels: boolean): Written {
  const document = parseYaml(text);
  const definition = document.getIn(["services", service], true);
  if (!isMap(definition)) return { labels: [] };
  const ports = definition.get("ports", true) as Node | undefined;
  const entries = withLabels ? traefikEntries(document, service) : [];
  const merged = definition.items.filter((item) => keyOf(item) === "<<").map(({ value }) => value as Node);
  if (merged.flatMap((node) => node.toJS(document)).some((source) => source?.ports)) {
    throw new Uneditable(`the ports of ${service} come from a merge key`);
  }
  if (ports && !isSeq(ports)) throw new Uneditable(`the ports of ${service} come from an anchor`);
  if (ports || withLabels) assertUnshared(document, service, withLabels);
  for (const node of [ports, ...entries.flatMap(({ item }) => (isPair(item) ? [item.key, item.value] : [item]))]) {
    if (!isNode(node)) continue;
    visit(node, {
      Node(_, inner) {
        if (isAlias(inner) || inner.anchor) throw new Uneditable(`the ports or labels of ${service} use an anchor`);
      },
    });
  }
  return { ports, labels: entries.map(({ item }) => asListItem(item)) };
}

/** Takes the ports and Traefik labels off the service. `disableTraefik` leaves a label that says so. */
function removeWritten(text: string, service: string, written: Written, disableTraefik: boolean): string {
  const path = ["services", service];
  const entries = written.labels.length > 0 ? traefikEntries(parseYaml(text), service) : [];
  let edited = text;
  if (disableTraefik || entries.length > 0) {
    const enable = entries.find(({ key }) => key === "traefik.enable");
    const labels = parseYaml(text).getIn([...path, "labels"], true);
    // A map cannot hold the key twice, and a list must not be empty in between.
    const interim = enable && isMap(labels) ? "traefik.enable~" : "traefik.enable";
    const off = isMap(labels) ? { [interim]: "false" } : ["traefik.enable=false"];
    edited = labels ? appendEntries(text, [...path, "labels"], off) : appendEntries(text, path, { labels: off });
    for (const { key } of entries.toReversed()) edited = removeEntry(edited, [...path, "labels", key]);
    edited = edited.replace(interim, "traefik.enable");
  }
  if (!written.ports) return edited;
  const [services, definition] = [["services"], path].map((at) => parseYaml(edited).getIn(at, true));
  const leftEmpty = isMap(definition) && definition.items.length === 1 && isMap(services) && services.items.length > 1;
  return removeEntry(edited, leftEmpty ? path : [...path, "ports"]);
}

/** The targets of each written port, where no variable hides them. */
export function writtenTargets({ ports }: Written): (number | undefined)[] {
  return (ports?.items ?? []).flatMap((item) => {
    const target = String(isMap(item) ? item.get("target") : (item as Scalar).value);
    const [, first, last = first] = /(?:^|:)(\d+)(?:-(\d+))?(?:\/tcp)?$/.exec(target) ?? [];
    return first ? Array.from({ length: Number(last) - Number(first) + 1 }, (_, n) => Number(first) + n) : [undefined];
  });
}

/** Compose merges in extended and included files, which we do not see: what they add would stay behind. */
export function assertAllWritten(
  written: readonly Written[],
  service: string,
  resolved: { readonly ports: readonly PortDefinition[]; readonly labelKeys: readonly string[] },
): void {
  const elsewhere = "from an anchor, or from a file that is extended or included";
  const targets = written.flatMap(writtenTargets);
  const unknown = targets.includes(undefined);
  const unwritten = resolved.ports.some(({ target }) => !unknown && !targets.includes(target));
  if (unwritten || resolved.ports.length > targets.length)
    throw new Uneditable(`ports of ${service} come ${elsewhere}`);
  const keys = written.flatMap(({ labels }) => labels.map(({ value }) => keyPattern(value)));
  const missing = resolved.labelKeys.find((key) => !keys.some((pattern) => pattern.test(key)));
  if (missing) throw new Uneditable(`the label ${missing} of ${service} comes ${elsewhere}`);
}

function keyPattern(label: string): RegExp {
  const [key = ""] = label.replace(/\$\{[^}]*\}|\$\w+/g, "\n").split("=");
  return new RegExp(`^${key.replace(/[^\w\n]/g, "\\$&").replaceAll("\n", ".*")}$`);
}

function traefikEntries(document: Document, service: string): { key: string | number; item: unknown }[] {
  const labels = document.getIn(["services", service, "labels"], true);
  if (!isMap(labels) && !isSeq(labels)) return [];
  if (labels.tag) throw new Uneditable(`the labels of ${service} are tagged ${labels.tag}`);
  return (labels.items as unknown[])
    .map((item, index) => ({ item, key: isPair(item) ? String(keyOf(item)) : index }))
    .filter(({ item, key }) => isTraefikLabel(String(isScalar(item) ? item.value : key)));
}

export const escapeVariables = (text: string): string => text.split("$").join("$$");

function asListItem(item: unknown): Scalar<string> {
  if (!isPair(item)) return Object.assign((item as Scalar<string>).clone() as Scalar<string>, { commentBefore: null });
  const value = item.value as Scalar | null;
  // Compose interpolates the keys of a list, and not those of a map.
  const key = escapeVariables(String(keyOf(item)));
  return Object.assign(new Scalar(`${key}=${value?.value ?? ""}`), { comment: value?.comment });
}

/** An edit of something that others copy would change them too. */
function assertUnshared(document: Document, service: string, withLabels: boolean): void {
  const paths = [["services", service], ...(withLabels ? [["services", service, "labels"]] : [])];
  const anchors = paths.map((path) => (document.getIn(path, true) as Node | undefined)?.anchor);
  visit(document, {
    Alias(_, { source }) {
      if (anchors.includes(source)) throw new Uneditable(`${service} is shared through the anchor &${source}`);
    },
    Pair(_, pair) {
      if (keyOf(pair) !== "extends") return;
      const base = isMap(pair.value) ? pair.value.get("service") : (pair.value as Scalar | null)?.value;
      const inThisFile = !isMap(pair.value) || !pair.value.has("file");
      if (base === service && inThisFile) throw new Uneditable(`another service extends ${service}`);
    },
  });
}

/** A block list of the given items, with the tag (`!override`, `!reset`) that `like` has. */
export function listOf(items: readonly unknown[], like?: YAMLSeq): YAMLSeq {
  return Object.assign(new YAMLSeq(), { items: [...items], tag: like?.tag });
}

export const defines = (text: string, service: string): boolean => isMap(parseYaml(text).getIn(["services", service]));

/** For the first file that defines the service: what it said moves to the gateway's file, which it now includes. */
export function editBase(text: string, service: string, written: Written, traefik: boolean, include: string): string {
  if (traefik && !defines(text, service)) throw new Uneditable(`${service} is defined in an included file`);
  const edited = removeWritten(text, service, written, traefik);
  if (parseYaml(edited).has("include")) return appendEntries(edited, ["include"], [include]);
  return insertAhead(edited, "services", { include: [include] });
}

/** For a later file: what it said stays in it, so that it applies only where that file is used. */
export function editOverride(text: string, service: string, written: Written): string {
  const { ports, labels } = written;
  if (!ports && labels.length === 0) return text;
  const gateway = {
    ports: ports && listOf(ports.items, ports),
    labels: labels.length > 0 ? listOf(labels) : undefined,
  };
  const services = parseYaml(text).get("services");
  if (ports?.tag && isMap(services) && services.flow)
    throw new Uneditable(`ports are tagged ${ports.tag} in flow style`);
  return removeWritten(appendEntries(text, ["services"], { [gatewayName(service)]: gateway }), service, written, false);
}

/** An entry of `links` that makes the service's name stand for its gateway, in one container alone. */
export const gatewayLink = (service: string): string => `${gatewayName(service)}:${service}`;

/** Adds that link to `proxy`. */
export function linkToGateway(text: string, proxy: string, service: string): string {
  const path = ["services", proxy];
  const link = gatewayLink(service);
  const definition = parseYaml(text).getIn(path);
  if (isMap(definition) && definition.anchor) throw new Uneditable(`${proxy} is an anchor`);
  if (isSeq(parseYaml(text).getIn([...path, "links"]))) return appendEntries(text, [...path, "links"], [link]);
  return appendEntries(text, path, { links: [link] });
}

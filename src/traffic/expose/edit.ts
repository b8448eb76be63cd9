// Reads what the user's files say of a service, as it is written, and changes that.

import type { Document, Node } from "yaml";
import {
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  parseAllDocuments,
  Scalar,
  visit,
  YAMLMap,
  YAMLSeq,
} from "yaml";
import type { ServiceDefinition } from "#model";
import { isRecord } from "#util";
import { gatewayName } from "../gateway/layout.ts";
import { parsePort, type RawSettings, SETTINGS_KEY } from "../gateway/settings.ts";
import { MARKED_SECTIONS, type MarkedSection } from "../proxies/proxy.ts";
import { asList, escapeVariables, type GatewayInput } from "./gateway-file.ts";
import { appendEntries, insertAhead, keyOf, parseYaml, removeEntry, Uneditable } from "./yaml-splice.ts";

/** Tells the labels or variables that must move to the gateway. */
export type Marks = Readonly<Record<MarkedSection, readonly RegExp[]>>;

/** What one file says of a service that must move to its gateway, with variables and comments. */
export interface Written extends Readonly<Record<MarkedSection, readonly Scalar<string>[]>> {
  readonly ports?: YAMLSeq;
}

/** With anchors and merge keys followed. Of several documents, the first that has it counts. */
export const valueAt = (text: string, ...path: string[]): unknown =>
  parseAllDocuments(text, { logLevel: "error", merge: true })
    .map((document) => path.reduce((value, key) => Object(value)[key], document.toJS()))
    .find((value) => value !== undefined);

export function readWritten(text: string, service: string, marks: Marks): Written {
  const document = parseYaml(text);
  const definition = document.getIn(["services", service], true);
  if (!isMap(definition)) return { labels: [], environment: [] };
  const ports = definition.get("ports", true) as Node | undefined;
  const [labels = [], environment = []] = MARKED_SECTIONS.map((section) =>
    markedEntries(document, service, section, marks),
  );
  if (!ports && valueAt(text, "services", service, "ports"))
    throw new Uneditable(`the ports of ${service} come from a merge key`);
  if (ports && !isSeq(ports)) throw new Uneditable(`the ports of ${service} come from an anchor`);
  const entries = [...labels, ...environment];
  for (const node of [ports, ...entries.flatMap(({ item }) => (isPair(item) ? [item.key, item.value] : [item]))]) {
    if (!isNode(node)) continue;
    visit(node, {
      Node(_, inner) {
        if (isAlias(inner) || inner.anchor) throw new Uneditable(`the ports or labels of ${service} use an anchor`);
      },
    });
  }
  return {
    ports,
    labels: labels.map(({ item }) => asListItem(item, "=")),
    environment: environment.map(({ item }) => asListItem(item, "")),
  };
}

/** Takes off the service what `readWritten` finds. */
export function removeWritten(text: string, service: string, marks: Marks): string {
  const path = ["services", service];
  let edited = text;
  for (const section of MARKED_SECTIONS) {
    const entries = markedEntries(parseYaml(edited), service, section, marks);
    if (entries.length > 0) assertUnshared(edited, service, section);
    const all = parseYaml(edited).getIn([...path, section]);
    if (isCollection(all) && entries.length > 0 && entries.length === all.items.length)
      edited = removeEntry(edited, [...path, section]);
    else for (const { key } of entries.toReversed()) edited = removeEntry(edited, [...path, section, key]);
  }
  if (parseYaml(edited).hasIn([...path, "ports"])) edited = removeEntry(edited, [...path, "ports"]);
  if (edited !== text) assertUnshared(text, service);
  const [services, definition] = [["services"], path].map((at) => parseYaml(edited).getIn(at, true));
  const leftEmpty = isMap(definition) && definition.items.length === 0 && isMap(services) && services.items.length > 1;
  return edited !== text && leftEmpty ? removeEntry(edited, path) : edited;
}

/** Adds entries to a list or a mapping of the service, which need not be there yet. */
export function addTo(
  text: string,
  service: string,
  key: string,
  asItems: readonly string[],
  asEntries: object,
  fresh: unknown = asItems,
): string {
  const path = ["services", service];
  const node = parseYaml(text).getIn([...path, key], true);
  assertUnshared(text, service, key);
  if (isCollection(node)) return appendEntries(text, [...path, key], isMap(node) ? asEntries : asItems);
  // What comes from an anchor is others' too, so the service gets a copy of its own.
  const shared = valueAt(text, ...path, key);
  const own = Array.isArray(shared) ? [...shared, ...asItems] : shared ? { ...shared, ...asEntries } : fresh;
  return appendEntries(node ? removeEntry(text, [...path, key]) : text, path, { [key]: own });
}

/** The targets of each written port, where no variable hides them. */
export function writtenTargets({ ports }: Pick<Written, "ports">): (number | undefined)[] {
  return (ports?.items ?? []).flatMap((item): readonly (number | undefined)[] => {
    const target = String(isMap(item) ? item.get("target") : (item as Scalar).value);
    return parsePort(target.replace(/.*:/, ""))?.targets ?? [undefined];
  });
}

/** Compose merges in extended and included files, which we do not see: what they add would stay behind. */
export function assertAllWritten(
  written: readonly Written[],
  service: string,
  resolved: ServiceDefinition,
  marks: Marks,
): void {
  const elsewhere = "from an anchor, or from a file that is extended or included";
  const { ports = [] } = resolved;
  const targets = written.flatMap(writtenTargets);
  const unknown = targets.includes(undefined);
  const unwritten = ports.some(({ target }) => !unknown && !targets.includes(target));
  if (unwritten || ports.length > targets.length) throw new Uneditable(`ports of ${service} come ${elsewhere}`);
  for (const section of MARKED_SECTIONS) {
    const keys = written.flatMap((one) => one[section].map(({ value }) => keyPattern(value)));
    const missing = Object.keys(resolved[section] ?? {})
      .filter((key) => marks[section].some((mark) => mark.test(key)))
      .find((key) => !keys.some((pattern) => pattern.test(key)));
    if (missing) throw new Uneditable(`${missing} in the ${section} of ${service} comes ${elsewhere}`);
  }
}

function keyPattern(label: string): RegExp {
  const [key = ""] = label.replace(/\$\{[^}]*\}|\$\w+/g, "\n").split("=");
  return new RegExp(`^${key.replace(/[^\w\n]/g, "\\$&").replaceAll("\n", ".*")}$`);
}

function markedEntries(
  document: Document,
  service: string,
  section: MarkedSection,
  marks: Marks,
): { key: string | number; item: unknown }[] {
  const node = document.getIn(["services", service, section], true);
  if (marks[section].length === 0 || (!isMap(node) && !isSeq(node))) return [];
  if (node.tag) throw new Uneditable(`the ${section} of ${service} are tagged ${node.tag}`);
  return (node.items as unknown[])
    .map((item, index) => ({ item, key: isPair(item) ? String(keyOf(item)) : index }))
    .filter(({ item, key }) => marks[section].some((mark) => mark.test(String(isScalar(item) ? item.value : key))));
}

/** `bare` follows a key that has no value. */
function asListItem(item: unknown, bare: string): Scalar<string> {
  if (!isPair(item)) return Object.assign((item as Scalar<string>).clone() as Scalar<string>, { commentBefore: null });
  const { value = null, comment } = (item.value as Scalar | null) ?? {};
  // Compose interpolates the keys of a list, and not those of a map.
  const key = escapeVariables(String(keyOf(item)));
  return Object.assign(new Scalar(value === null ? key + bare : `${key}=${value}`), { comment });
}

/** An edit of something that others copy would change them too. */
function assertUnshared(text: string, service: string, key?: string): void {
  const document = parseYaml(text);
  const paths = [["services", service], ...(key ? [["services", service, key]] : [])];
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

/** A list of the given items, with the tag (`!override`, `!reset`) that `like` has. */
export function listOf(items: readonly unknown[], like?: { readonly tag?: string; readonly flow?: boolean }): YAMLSeq {
  return Object.assign(new YAMLSeq(), { items: [...items], tag: like?.tag, flow: like?.flow });
}

export const defines = (text: string, service: string): boolean => isMap(parseYaml(text).getIn(["services", service]));

/** A list is added to the setting's own. Any other value takes the setting's place. */
export function withSettings(text: string, service: string, changes: RawSettings): string {
  if (Object.keys(changes).length === 0) return text;
  const path = ["services", service];
  assertUnshared(text, service, SETTINGS_KEY);
  const had = parseYaml(text).getIn([...path, SETTINGS_KEY], true);
  if (!isMap(had) && valueAt(text, ...path, SETTINGS_KEY))
    throw new Uneditable(`${SETTINGS_KEY} of ${service} comes from an anchor`);
  const settings = isMap(had) ? had : new YAMLMap();
  visit(settings, {
    Alias() {
      throw new Uneditable(`${SETTINGS_KEY} of ${service} uses an anchor`);
    },
  });
  for (const [key, value] of Object.entries(changes)) {
    const own = settings.get(key);
    const items = isSeq(own) ? own.items : isMap(own) ? asList(own.toJSON()) : [];
    const flow = isSeq(own) ? own.flow : /^(expose|trusted_proxies|domains)$/.test(key);
    settings.set(key, Array.isArray(value) ? listOf([...items, ...value], { flow }) : value);
  }
  return appendEntries(had ? removeEntry(text, [...path, SETTINGS_KEY]) : text, path, { [SETTINGS_KEY]: settings });
}

export function withInclude(text: string, file: string): string {
  if (parseYaml(text).has("include")) return appendEntries(text, ["include"], [file]);
  return insertAhead(text, "services", { include: [file] });
}

/** Adds entries to a top-level mapping, such as `secrets`. */
export const withTopLevel = (text: string, key: string, entries: object): string =>
  parseYaml(text).has(key) ? appendEntries(text, [key], entries) : appendEntries(text, [], { [key]: entries });

/** For a later file: what it said stays in it, so that it applies only where that file is used. */
export function editOverride(text: string, service: string, written: Written, marks: Marks): string {
  const { ports, labels, environment } = written;
  if (!ports && labels.length + environment.length === 0) return removeWritten(text, service, marks);
  const gateway = {
    ports: ports && listOf(ports.items, { tag: ports.tag }),
    labels: labels.length > 0 ? listOf(labels) : undefined,
    environment: environment.length > 0 ? listOf(environment) : undefined,
  };
  const services = parseYaml(text).get("services");
  if (ports?.tag && isMap(services) && services.flow)
    throw new Uneditable(`ports are tagged ${ports.tag} in flow style`);
  if (defines(text, gatewayName(service))) throw new Uneditable(`an override file has both ${service} and its gateway`);
  return removeWritten(appendEntries(text, ["services"], { [gatewayName(service)]: gateway }), service, marks);
}

/** What the files say of the gateway, as they are written. The first that has settings is the one that counts. */
export function writtenIn(
  texts: readonly string[],
  service: string,
): Pick<GatewayInput, "written" | "morePorts" | "texts"> {
  const stated = texts.map((text) => valueAt(text, "services", service, SETTINGS_KEY)).find(isRecord);
  const morePorts = texts.flatMap((text) => valueAt(text, "services", gatewayName(service), "ports") ?? []);
  return { written: stated, morePorts, texts };
}

export const mergedSettingsNotes = (texts: readonly string[], service: string): string[] =>
  texts.filter((text) => valueAt(text, "services", service, SETTINGS_KEY)).length > 1
    ? [
        `Several files have ${SETTINGS_KEY} of ${service}. A deploy merges them, but a gateway that plain Compose creates can lack what the later ones say.`,
      ]
    : [];

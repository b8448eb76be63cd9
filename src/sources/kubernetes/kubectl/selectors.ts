// kubectl's `-l` and `--field-selector`.

import type { Labels } from "#model";
import { refusal } from "#util";

/** With no `values`, it asks whether the key is there. */
export interface Requirement {
  readonly key: string;
  readonly values?: readonly string[];
  readonly wanted: boolean;
}

const KEY = String.raw`[\w./-]+`;
const VALUE = String.raw`[\w.-]*`;
const PRESENCE = new RegExp(String.raw`^(!?)\s*(${KEY})$`);
const EQUALITY = new RegExp(String.raw`^(${KEY})\s*(==?|!=)\s*(${VALUE})$`);
const MEMBERSHIP = new RegExp(String.raw`^(${KEY})\s+(in|notin)\s*\(([\w.,\s-]*)\)$`);
/** Those that are not inside parentheses. */
const COMMAS = /,(?![^(]*\))/;

function requirement(term: string): Requirement | undefined {
  const [, absent, present] = PRESENCE.exec(term) ?? [];
  if (present) return { key: present, wanted: !absent };
  const [, key, operator, list = ""] = EQUALITY.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  const values = list.split(",").map((value) => value.trim());
  if (!key || values.some((value) => /\s/.test(value))) return undefined;
  return { key, values, wanted: operator !== "!=" && operator !== "notin" };
}

/** An empty one is refused: it comes from an unset variable, and must not mean everything. */
export const parseLabelSelector = (text: string): Requirement[] =>
  text.split(COMMAS).map((term) => {
    const found = requirement(term.trim());
    if (found) return found;
    throw refusal(
      `"${text}" is not a label selector.`,
      "It is a comma list of KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) and KEY notin (A,B).",
    );
  });

export const parseFieldSelector = (text: string): Requirement[] =>
  text.split(",").map((term) => {
    const [, key, operator, value = ""] = /^([\w.]+)(==?|!=)(.*)$/.exec(term.trim()) ?? [];
    if (key) return { key, values: [value], wanted: operator !== "!=" };
    throw refusal(`"${text}" is not a field selector.`, "It is a comma list such as status.phase=Running.");
  });

const meets = (requirements: readonly Requirement[], lookUp: (key: string) => string | undefined): boolean =>
  requirements.every(({ key, values, wanted }) => {
    const value = lookUp(key);
    return wanted === (value !== undefined && (!values || values.includes(value)));
  });

export const hasLabels = (requirements: readonly Requirement[], labels: Labels): boolean =>
  meets(requirements, (key) => (Object.hasOwn(labels, key) ? labels[key] : undefined));

export const hasFields = (requirements: readonly Requirement[], object: object): boolean =>
  meets(requirements, (path) => String(path.split(".").reduce((value, key) => Object(value)[key], object) ?? ""));

// `wait`, which judges an object by its JSON alone.

import { qualifiedName } from "#kinds/kind";
import type { Context } from "#session";
import { compilePath, valueText } from "#sources/kubernetes/kubectl/jsonpath";
import { failure, formatDuration, refusal, sleep } from "#util";
import type { Resource } from "#views/objects/resources";
import { resourceOf } from "#views/survey";
import { type Found, identityOf, type Matches, type Selection, withSelection } from "./selection.ts";

const POLL_MS = 250;

/** Says why the object is not yet as it should be. */
type Test = (resource: Partial<Resource>) => string | undefined;

export type Expectation = "create" | "delete" | Test;

const sameWord = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

const conditionTest =
  (type: string, wanted: string): Test =>
  ({ status }) => {
    const all = status?.conditions ?? [];
    const found = all.find((one) => sameWord(one.type, type));
    if (!found)
      return `it has no condition ${type}${all.length > 0 ? `, only ${all.map((one) => one.type).join(", ")}` : ""}`;
    if (sameWord(found.status, wanted)) return undefined;
    return `${found.type} is ${found.status}${found.reason ? ` (${found.reason})` : ""}`;
  };

async function pathTest(text: string, wanted: string | undefined): Promise<Test> {
  const path = await compilePath(text);
  return (resource) => {
    const [value, ...more] = path(resource);
    if (value === undefined) return `it has no ${text}`;
    if (wanted === undefined) return undefined;
    if (more.length > 0 || (typeof value === "object" && value !== null))
      throw refusal(`The JSONPath ${text} finds more than one plain value, so it cannot be compared.`);
    return valueText(value).trim() === wanted.trim() ? undefined : `${text} has another value`;
  };
}

/** Reads one `--for`. */
export async function parseExpectation(text: string): Promise<Expectation> {
  const word = text.toLowerCase();
  if (word === "create" || word === "delete") return word;
  const [, type, status = "True"] = /^condition=([^=]+)(?:=(.+))?$/i.exec(text) ?? [];
  if (type) return conditionTest(type, status);
  const [, braced, bare, value] = /^jsonpath=["']?(?:\{(.+)\}|(\.[^=]+))["']?(?:=["']?(.+?)["']?)?$/.exec(text) ?? [];
  const path = braced ?? bare;
  if (path) return pathTest(path, value);
  throw refusal(
    `--for cannot be "${text}".`,
    "It is create, delete, condition=TYPE[=STATUS] or jsonpath='{PATH}'[=VALUE].",
  );
}

const nameOf = ({ kind, item }: Found): string => qualifiedName(kind, item.name);

/** What is still to happen. `first` is what there was at the start. */
function pending(expected: Expectation, { found, missing }: Matches, first: readonly Found[]): string[] {
  if (expected === "delete") {
    const left = new Set(found.map(identityOf));
    return first.filter((one) => left.has(identityOf(one))).map((one) => `${nameOf(one)} still exists.`);
  }
  if (missing.length > 0) return missing.map(({ message }) => message);
  if (found.length === 0) return ["No object matches."];
  return found.flatMap((one) => {
    const why = expected !== "create" && expected(resourceOf(one.item));
    return why ? `${nameOf(one)}: ${why}.` : [];
  });
}

/** Resolves with the names of the objects. A selector is asked anew each time, since a rollout replaces pods. */
export function wait(
  context: Context,
  selection: Selection,
  all: readonly Expectation[],
  timeoutMs: number,
): Promise<string[]> {
  if (all.includes("delete") && all.length > 1) throw refusal("--for=delete cannot go with another --for.");
  const deadline = Date.now() + timeoutMs;
  const mustExist = !all.includes("create") && !all.includes("delete");
  return withSelection(context, selection, async (look) => {
    const first = await look();
    if (mustExist && first.found.length === 0 && first.missing.length === 0)
      throw refusal("No object matches.", "Add --for=create to wait for one.");
    for (let now = first; ; now = await look()) {
      if (mustExist && now.missing[0]) throw now === first ? now.missing[0] : failure(now.missing[0].message);
      const reasons = new Set(all.flatMap((expected) => pending(expected, now, first.found)));
      if (reasons.size === 0) return (all.includes("delete") ? first : now).found.map(nameOf);
      if (Date.now() >= deadline)
        throw failure([`Timed out after ${formatDuration(timeoutMs)}.`, ...reasons].join("\n"));
      await sleep(POLL_MS, context.signal);
    }
  });
}

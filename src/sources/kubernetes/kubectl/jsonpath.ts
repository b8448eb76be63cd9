// kubectl's JSONPath templates. Its dialect is rewritten to RFC 9535, which the library evaluates.

import type { JSONValue } from "json-p3";
import { canonical, messageOf, type Problem, refusal } from "#util";

/** The values that a path finds in the data. */
export type Path = (data: unknown) => unknown[];

export type Template = (data: unknown) => string;

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
/** Unlike the RFC's, it may have dashes and slashes, and dots behind a backslash. */
const NAME = String.raw`(?:[^\s.,[\]()$@{}'"=!<>&|\\]|\\.)+`;
const BRACKETS = String.raw`\[(?:${QUOTED}|\[[^\]]*\]|[^[\]"'])*\]`;
const SEGMENT = new RegExp(String.raw`(\.{0,2})(?:(${NAME})|(${BRACKETS}))`, "gy");
const IN_FILTER = new RegExp(String.raw`${QUOTED}|@(?:\.${NAME}|${BRACKETS})+`, "g");
const ACTION = new RegExp(String.raw`\{((?:${QUOTED}|[^{}"'])*)\}`);
const LITERAL = new RegExp(`^(?:${QUOTED})$`);
const ESCAPES: Readonly<Record<string, string>> = { n: "\n", t: "\t", r: "\r" };

const unescaped = (text: string): string => text.replace(/\\(.)/gs, (_, next: string) => ESCAPES[next] ?? next);

const invalid = (text: string, reason: string): Problem =>
  refusal(`The JSONPath ${text} is not valid: ${reason}.`, "For example: {.items[*].metadata.name}");

function selectorOf(name: string | undefined, brackets: string): string {
  if (name !== undefined) return name === "*" ? "[*]" : `[${JSON.stringify(name.replace(/\\(.)/g, "$1"))}]`;
  const rewritten = brackets.replace(IN_FILTER, (part) =>
    part.startsWith("@") ? `@${segmentsOf(part).join("")}` : JSON.stringify(unescaped(part.slice(1, -1))),
  );
  // To kubectl, an item that lacks the field is not unequal either.
  return rewritten.replace(/^\[\?\((@\S+?)\s*!=/, "[?($1 && $1 !=");
}

function segmentsOf(path: string): string[] {
  const rest = path.trim().replace(/^[$@]/, "").replace(/\.$/, "");
  const found = [...rest.matchAll(SEGMENT)];
  const read = found.map(([whole]) => whole).join("");
  if (read !== rest) throw invalid(path, `it cannot be read from "${rest.slice(read.length)}" on`);
  if (found[0]?.[2] && !found[0][1]) throw invalid(path, "a field needs a dot before it");
  return found.map(([, dots, name, brackets = ""]) => (dots === ".." ? dots : "") + selectorOf(name, brackets));
}

/** With `strict`, an index past the end of a list is an error, so that a script does not go on with nothing. */
export async function compilePath(path: string, strict: boolean = false): Promise<Path> {
  const { compile } = (await import("json-p3")).jsonpath;
  const steps = segmentsOf(path).map((segment) => {
    try {
      return { segment, query: compile(`$${segment}`) };
    } catch (error) {
      throw invalid(path, messageOf(error).replace(/ \('.*/s, ""));
    }
  });
  const follow = (value: unknown, { segment, query }: (typeof steps)[number]): unknown[] => {
    const found = query.query(value as JSONValue).values();
    if (strict && found.length === 0 && Array.isArray(value) && /^\[-?\d+\]$/.test(segment))
      throw refusal(`The JSONPath ${path} asks for item ${segment} of a list of ${value.length}.`);
    return found;
  };
  return (data) => steps.reduce((values, step) => values.flatMap((value) => follow(value, step)), [data]);
}

/** `--sort-by` and a custom column may do without the braces and the first dot. */
export const compileField = (text: string): Promise<Path> =>
  compilePath(text.replace(/^\{(.*)\}$/s, "$1").replace(/^(?=\w)/, "."));

export const valueText = (value: unknown): string => (typeof value === "string" ? value : canonical(value));

export async function compileTemplate(text: string): Promise<Template> {
  // Text and actions take turns.
  const pieces = [...text.split(ACTION).entries()];
  async function block(inRange: boolean): Promise<Template> {
    const parts: Template[] = [];
    for (let next = pieces.shift(); next; next = pieces.shift()) {
      const [index, piece] = next;
      const action = piece.trim();
      if (index % 2 === 0) {
        if (piece.includes("{")) throw invalid(text, "a brace or a quote is not closed");
        parts.push(() => piece);
      } else if (action === "end") {
        if (!inRange) throw invalid(text, "an {end} has no {range}");
        break;
      } else if (LITERAL.test(action)) parts.push(() => unescaped(action.slice(1, -1)));
      else if (/^range\b/.test(action)) {
        const [path, body] = [await compilePath(action.slice("range".length), true), await block(true)];
        parts.push((data) => path(data).map(body).join(""));
      } else {
        const path = await compilePath(action, true);
        parts.push((data) => path(data).map(valueText).join(" "));
      }
    }
    return (data) => parts.map((part) => part(data)).join("");
  }
  return block(false);
}

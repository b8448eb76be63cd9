// The part of Go's text/template that deploy scripts use. Anything else is refused, never rendered as nothing.
import { refusal } from "./errors.ts";

type Value = string | number | boolean;
export type Fields = Readonly<Record<string, Value>>;
type Expression = (fields: Fields) => Value;
type Part = (fields: Fields) => string;

const fault = (text: string): Error => refusal(text);
const text = (value: Value | undefined): string => String(value);

function printf(format: Value | undefined, values: readonly Value[]): string {
  const rest = [...values];
  const result = text(format).replace(/%(0?)(\d*)(.?)/g, (whole, zero: string, width: string, verb: string) => {
    if (verb === "%") return "%";
    const value = rest.shift();
    const fits =
      verb === "v" || (verb === "d" ? typeof value === "number" : /[sq]/.test(verb) && typeof value === "string");
    if (value === undefined || !fits) throw fault(`printf cannot fill ${whole}; it knows %s, %q, %d and %v`);
    return (verb === "q" ? JSON.stringify(value) : text(value)).padStart(Number(width), zero || " ");
  });
  if (rest.length > 0) throw fault("printf has more values than places");
  return result;
}

/** Each function, with the fewest and most arguments that it takes. */
const FUNCTIONS = new Map<string, [number, number, (...values: Value[]) => Value | undefined]>([
  ["eq", [2, Infinity, (first, ...others) => others.some((other) => other === first)]],
  ["ne", [2, 2, (a, b) => a !== b]],
  ["not", [1, 1, (value) => !value]],
  ["and", [1, Infinity, (...values) => values.find((value) => !value) ?? values.at(-1)]],
  ["or", [1, Infinity, (...values) => values.find(Boolean) ?? values.at(-1)]],
  ["len", [1, 1, (value) => text(value).length]],
  ["slice", [2, 3, (value, from, to) => text(value).slice(Number(from), to === undefined ? undefined : Number(to))]],
  ["printf", [1, Infinity, (format, ...values) => printf(format, values)]],
  [
    "print",
    [
      1,
      Infinity,
      (...values) =>
        values
          .map((v, i) => (i > 0 && typeof v !== "string" && typeof values[i - 1] !== "string" ? ` ${v}` : v))
          .join(""),
    ],
  ],
]);

const STRING = /"(?:[^"\\\n]|\\.)*"|`[^`]*`/.source;
const ACTION = new RegExp(`\\{\\{(-\\s)?(\\/\\*[^]*?\\*\\/|(?:${STRING}|[^"\`])*?)(\\s-)?\\}\\}`, "y");
const TOKEN = new RegExp(`${STRING}|[()|]|[^\\s()|]+`, "g");
const DEEPEST = 50;

function operand(tokens: string[], known: readonly string[], depth: number): Expression {
  const token = tokens.shift() ?? "";
  if (token === "(") {
    const inner = pipeline(tokens, known, depth + 1);
    if (tokens.shift() !== ")") throw fault("a parenthesis is not closed");
    return inner;
  }
  const field = /^\$?\.(\w+)$/.exec(token)?.[1];
  if (field) {
    if (!known.includes(field)) throw fault(`.${field} is not one of ${known.map((name) => `.${name}`).join(", ")}`);
    return (fields) => fields[field] ?? "";
  }
  if (token.startsWith("`")) return () => token.slice(1, -1);
  if (!/^("(?:[^\\]|\\["\\nrt])*"|0|-?[1-9]\d*|true|false)$/.test(token))
    throw fault(`${token || "an empty action"} is not supported`);
  const literal: Value = JSON.parse(token.replaceAll("\t", "\\t"));
  return () => literal;
}

function pipeline(tokens: string[], known: readonly string[], depth: number): Expression {
  if (depth > DEEPEST) throw fault(`it is nested more than ${DEEPEST} deep`);
  let piped: Expression | undefined;
  do {
    const name = tokens[0] ?? "";
    const found = FUNCTIONS.get(name);
    if (!found) {
      if (piped) throw fault(`${name} is not supported after |`);
      piped = operand(tokens, known, depth);
      continue;
    }
    tokens.shift();
    const [fewest, most, apply] = found;
    const operands: Expression[] = [];
    while (tokens.length > 0 && tokens[0] !== "|" && tokens[0] !== ")") operands.push(operand(tokens, known, depth));
    if (piped) operands.push(piped);
    if (operands.length < fewest || operands.length > most) throw fault(`${name} has the wrong number of arguments`);
    piped = (fields) => apply(...operands.map((value) => value(fields))) ?? "";
    // A bad format must show now, whichever branch it is in.
    piped(Object.fromEntries(known.map((field) => [field, field === "InstanceID" ? 1 : ""])));
  } while (tokens[0] === "|" && tokens.shift());
  return piped;
}

/** Splits a template into text and the tokens of each action. */
function scan(template: string): (string | string[])[] {
  const items: (string | string[])[] = [];
  let trimNext = false;
  for (let at = 0; ; at = ACTION.lastIndex) {
    const start = template.indexOf("{{", at);
    const before = template.slice(at, start < 0 ? undefined : start);
    const literal = trimNext ? before.trimStart() : before;
    if (start < 0) return [...items, literal];
    ACTION.lastIndex = start;
    const [, trimBefore, body, trimAfter] = ACTION.exec(template) ?? [];
    if (body === undefined) throw fault("a {{ is not closed");
    items.push(trimBefore ? literal.trimEnd() : literal);
    if (!body.startsWith("/*")) items.push(body.match(TOKEN) ?? []);
    trimNext = Boolean(trimAfter);
  }
}

function compile(template: string, known: readonly string[]): Part {
  const items = scan(template);
  const whole = (tokens: string[], depth: number): Expression => {
    const expression = pipeline(tokens, known, depth);
    if (tokens.length > 0) throw fault(`${tokens[0]} is not supported there`);
    return expression;
  };
  const conditional = (tokens: string[], depth: number): Part => {
    const condition = whole(tokens, depth);
    const [then, closer] = block(depth + 1);
    let otherwise: Part = () => "";
    if (closer?.[0] === "else" && closer[1] === "if") otherwise = conditional(closer.slice(2), depth + 1);
    else {
      const [rest, end] = closer?.join(" ") === "else" ? block(depth + 1) : [otherwise, closer];
      if (end?.join(" ") !== "end") throw fault("an if has no {{end}}");
      otherwise = rest;
    }
    return (fields) => (condition(fields) ? then : otherwise)(fields);
  };
  const block = (depth: number): [Part, string[] | undefined] => {
    const parts: Part[] = [];
    const joined: Part = (fields) => parts.map((part) => part(fields)).join("");
    for (let item = items.shift(); item !== undefined; item = items.shift()) {
      const current = item;
      if (typeof current === "string") parts.push(() => current);
      else if (current[0] === "else" || current[0] === "end") return [joined, current];
      else if (current[0] === "if") parts.push(conditional(current.slice(1), depth));
      else {
        const expression = whole(current, depth);
        parts.push((fields) => text(expression(fields)));
      }
    }
    return [joined, undefined];
  };
  const [all, extra] = block(0);
  if (extra) throw fault(`{{${extra[0]}}} has no if`);
  return all;
}

export const render = (template: string, fields: Fields): string => compile(template, Object.keys(fields))(fields);

/** Refuses a template that cannot be rendered with the given fields. `where` names it for the user. */
export function checkTemplate(template: string, known: readonly string[], where: string): void {
  try {
    compile(template, known);
  } catch (error) {
    throw refusal(
      `${where} has a template that cannot be used: ${(error as Error).message}.`,
      'Write {{"{{"}} for a literal {{, as in a --format for docker.',
    );
  }
}

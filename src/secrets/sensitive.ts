// Which values are secrets, and how text and data look without them.

import { type Goal, type PodContainer, podOf, type ServiceDefinition, type Workload } from "#model";
import { isRecord, mapValues, unique } from "#util";
import { couldBeSecret, HIDDEN, type Span, secretSpans } from "./context.ts";

const SENSITIVE_NAME =
  /PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|DSN|SALT|PEPPER|WEBHOOK|(^|_)(PW|SK|PSK|PAT|JWT|HMAC)(_|$)/i;
/** Such as `KEYCLOAK_VERSION=26.0.1` and the shell's own `PWD`. */
const HARMLESS = /^(\w*_(VERSION|TAG|IMAGE|PORT)=|GIT_AUTHOR_|((OLD)?PWD|\w*_(FILE|PATH|DIR|SOCK))=\.?\/)/;
/** Hiding a shorter value would garble ordinary text, and give the value away by doing so. */
const SHORTEST_HIDDEN = 6;

/** Such as "postgres" or "secret", which are also parts of paths and words of our messages. */
export const PLAIN_WORD = /^[A-Za-z][a-z]{0,11}$/;

const VERSION_OR_PATH = /^v?\d+(\.\d+)+$|^(\.\.?|\/(srv|var|home|opt|etc|mnt|data|usr|root))\//;

type Variables = Readonly<Record<string, string | null | undefined>>;

/** Changes every string in the data. `lead` is its key, or the arguments before it. */
export function mapStrings<T>(data: T, change: (text: string, lead: string) => string, lead: string = ""): T {
  if (typeof data === "string") return change(data, lead) as T;
  if (Array.isArray(data)) {
    const before = (index: number): string =>
      typeof data[index] === "string" ? `${data.slice(Math.max(0, index - 12), index).join(" ")} ` : "";
    return data.map((item, index) => mapStrings(item, change, before(index))) as T;
  }
  if (!isRecord(data)) return data;
  // Kubernetes writes a variable or a header as a name and a value.
  const keyOf = (key: string): unknown => (key === "value" && data.name) || key;
  return mapValues(data, (value, key) => mapStrings(value, change, `${keyOf(key)}=`)) as T;
}

function collect(data: unknown, pick: (text: string, lead: string) => string[]): string[] {
  const found: string[] = [];
  mapStrings(data, (text, lead) => {
    found.push(...pick(text, lead));
    return text;
  });
  return found;
}

export const stringsIn = (data: unknown): string[] => collect(data, (text) => [text]);

/** The secrets that their place gives away, as in `--password X` or a URL. */
export const statedSecrets = (data: unknown): string[] =>
  collect(data, (text, lead) => secretSpans(text, lead).map((span) => text.slice(...span)));

export const variableSecrets = (variables: Variables = {}): string[] =>
  Object.entries(variables).flatMap(([name, value]) => {
    if (!value || HARMLESS.test(`${name}=${value}`)) return [];
    return [...(SENSITIVE_NAME.test(name) && couldBeSecret(value) ? [value] : []), ...statedSecrets(value)];
  });

/** An env file is where people keep secrets, under any name. A diff can do without its values, though a log cannot. */
export const privateValues = (variables: Variables): string[] =>
  Object.entries(variables).flatMap(([name, value]) =>
    value &&
    value.length >= SHORTEST_HIDDEN &&
    !HARMLESS.test(`${name}=${value}`) &&
    !PLAIN_WORD.test(value) &&
    !VERSION_OR_PATH.test(value)
      ? value
      : [],
  );

export const podSecrets = ({ variables }: Pick<PodContainer, "variables">): string[] =>
  variables.flatMap((each) => ("value" in each ? variableSecrets({ [each.name]: each.value }) : []));

/** The values to hide wherever they turn up: in a container's output, or interpolated into a command. */
export function sensitiveValues({
  workload,
  secrets = {},
}: Pick<Goal, "workload"> & Partial<Pick<Goal, "secrets">>): string[] {
  const { definition, resources, sensitive = [] } = workload;
  const containers = podOf(workload)?.containers ?? [];
  return unique([
    ...Object.values(secrets),
    ...sensitive,
    ...definitionSecrets(definition),
    ...containers.flatMap(podSecrets),
    ...statedSecrets([resources, containers]),
  ]);
}

export function definitionSecrets(definition: ServiceDefinition): string[] {
  const { environment, build, pre_start = [], post_start = [], pre_stop = [] } = definition;
  const variables = [
    environment,
    build?.args,
    ...[...pre_start, ...post_start, ...pre_stop].map((hook) => hook.environment),
  ];
  return [
    ...variables.flatMap((each) => variableSecrets(each)),
    ...statedSecrets({ ...definition, environment: undefined }),
  ];
}

/** Output comes line by line, so each line of a value counts too. */
const partsOf = (values: Iterable<string>): string[] =>
  unique([...values].flatMap((value) => [value, ...value.split("\n")]).map((part) => part.trim())).filter(Boolean);

/** Programs print a password as they have put it into a URL or into JSON. */
const spellings = (value: string): string[] => [
  value,
  new URLSearchParams({ "": value }).toString().slice(1),
  JSON.stringify(value).slice(1, -1),
];

/** A short value counts only as a word of its own. */
function occurrences(text: string, value: string): Span[] {
  const spans: Span[] = [];
  for (let at = text.indexOf(value); at >= 0; at = text.indexOf(value, at + value.length)) {
    const end = at + value.length;
    if (value.length >= SHORTEST_HIDDEN || !/[\w.]/.test(text.charAt(at - 1) + text.charAt(end))) spans.push([at, end]);
  }
  return spans;
}

/** Notes which of the values the workload holds. It gains no text that it did not have. */
export function withSensitive(
  workload: Workload,
  values: readonly string[],
  fromEnvFiles: readonly string[] = [],
): Workload {
  const held = heldBy(workload, fromEnvFiles);
  return { ...workload, sensitive: heldBy(workload, values), ...(held.length > 0 && { fromEnvFiles: held }) };
}

function heldBy({ definition, resources }: Workload, values: readonly string[]): string[] {
  const texts = stringsIn([definition, resources]);
  const holds = (value: string): boolean => texts.some((text) => occurrences(text, value).length > 0);
  const joined = texts.join(" ");
  // Compose splits a command into arguments after it has put the values in.
  const pieces = (value: string): string[] => (value.includes(" ") && joined.includes(value) ? value.split(" ") : []);
  const held = partsOf(values).flatMap((value) => (holds(value) ? value : pieces(value).filter(Boolean)));
  return unique(held).sort();
}

export interface Hiding {
  /** Short values are hidden too. That suits a definition, where they are known to stand. */
  readonly short?: boolean;
  readonly mark?: (secret: string) => string;
}

/** Hides the given values, and whatever its context shows to be a secret. */
export function hider(
  values: Iterable<string>,
  { short, mark = () => HIDDEN }: Hiding = {},
): (text: string, lead?: string) => string {
  const hidden = unique(
    partsOf(values)
      .filter((part) => short || part.length >= SHORTEST_HIDDEN)
      .flatMap(spellings),
  );
  return (text, lead) => {
    const spans = [...secretSpans(text, lead), ...hidden.flatMap((value) => occurrences(text, value))];
    let [result, done] = ["", 0];
    for (const [start, end] of spans.sort((a, b) => a[0] - b[0] || b[1] - a[1])) {
      if (start >= done) result += text.slice(done, start) + mark(text.slice(start, end));
      done = Math.max(done, end);
    }
    return result + text.slice(done);
  };
}

/** What `old` has where `known` has one of the secrets. It finds those of a revision that did not note its own. */
export function counterparts(old: unknown, known: unknown, secrets: readonly string[]): string[] {
  if (typeof old === "object" && old !== null)
    return Object.entries(old).flatMap(([key, value]) => counterparts(value, Object(known)[key], secrets));
  if (typeof old !== "string" || typeof known !== "string") return [];
  const spans = secrets.flatMap((secret) => occurrences(known, secret));
  if (spans.length === 0) return [];
  const head = known.slice(0, Math.min(...spans.map(([start]) => start)));
  const tail = known.slice(Math.max(...spans.map(([, end]) => end)));
  return [old.startsWith(head) && old.endsWith(tail) ? old.slice(head.length, old.length - tail.length) : old];
}

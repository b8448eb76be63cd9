// Joins the sections of a configuration, with the user's own lines, into its text.
import { refusal } from "#util";

type Line = string | false | undefined;

export type ProxySection = readonly [heading: string, ...lines: Line[]];

/** `frontend` stands for every port's frontend, and `backend` for every backend of replicas. */
const answersTo = (heading: string, key: string): boolean =>
  [heading.replace(/ from \w+$/, ""), heading.replace(/ (base|(port|replicas|streams)_\d+ from \w+)$/, "")].includes(
    key,
  );

const addressOf = (line: string): string | undefined => /^bind \S*:(\d+)/.exec(line)?.[1];

/** The user's lines go after ours, but before those that pick a server. A `bind` takes the place of ours for its port. */
function withExtraLines([heading, ...all]: ProxySection, extra: readonly string[]): string[] {
  const rebound = extra.flatMap((line) => addressOf(line) ?? []);
  const lines = all
    .filter((line) => typeof line === "string")
    .filter((line) => !rebound.includes(addressOf(line) ?? ""));
  const end = lines.findIndex((line) => /^(use_backend|default_backend|server)/.test(line));
  return [heading, ...lines.toSpliced(end < 0 ? lines.length : end, 0, ...extra).map((line) => `  ${line}`)];
}

/** `extraLines` has the user's lines by the heading of their section, which may be a new one. */
export function textOfSections(own: readonly ProxySection[], extraLines: Readonly<Record<string, string>>): string {
  const extras = Object.entries(extraLines);
  const added = extras.flatMap(([key]): ProxySection[] =>
    own.some(([heading]) => answersTo(heading, key)) ? [] : [[key]],
  );
  const [absent] = added.find(([key]) => /^(frontend port|backend (replicas|streams))_\d+$/.test(key)) ?? [];
  if (absent) {
    const ports = own.flatMap(([heading]) => /^frontend port_(\d+)/.exec(heading)?.[1] ?? []);
    throw refusal(
      `The gateway has no section "${absent}".`,
      `Its ports are those of the containers, not of the host: ${ports.join(", ")}.`,
    );
  }
  // A section of the user's takes the defaults that come before it, which must not be those with rules.
  const sections = own.toSpliced(
    own.findIndex(([heading]) => heading.startsWith("frontend")),
    0,
    ...added,
  );
  const linesFor = (heading: string): string[] =>
    extras
      .flatMap(([key, text]) => (key === heading || answersTo(heading, key) ? text.split("\n") : []))
      .map((line) => line.trim())
      .filter(Boolean);
  return `${sections.flatMap((section) => withExtraLines(section, linesFor(section[0]))).join("\n")}\n`;
}

// Keeps src/ in the shape that docs/architecture.md describes. Biome checks for import cycles and long functions.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** Imports point down this list. Parts on one line do not import each other. */
const LAYERS = [
  ["cli"],
  ["commands"],
  ["converge"],
  ["kinds"],
  ["views"],
  ["session"],
  ["targets"],
  ["targets/host", "targets/swarm"],
  ["targets/shared"],
  ["traffic"],
  ["rollout", "history"],
  ["sources/compose", "sources/kubernetes"],
  ["docker", "hooks"],
  ["plan", "secrets"],
  ["model"],
  ["util"],
];
const MOST_FILES = 15;
/** What a file may not have, and the parts that the rule is for. */
const RULES = [
  [/\bprocess\.[a-z]/, (part) => part !== "cli", "only cli may touch process"],
  [
    /\bengine\s*\.(get|post|delete|json|bytes|head|stream|hijack)\b/,
    (part) => part !== "docker",
    "only docker may call the engine by path",
  ],
  [
    /"node:(?!crypto|util|events|path\/posix)|Date\.now|new Date\(\)|import \{[^}]*\b(sleep|systemClock)\b/,
    (part) => ["rollout", "plan", "secrets", "model"].includes(part),
    "it may have no I/O and no clock of its own",
  ],
  [/"#(docker|hooks|sources)\b/, (part) => part === "rollout", "the loop knows no Docker"],
];

const partOf = (path) => LAYERS.flat().findLast((part) => path.startsWith(`${part}/`));
const depthOf = (part) => LAYERS.findIndex((layer) => layer.includes(part));

const faults = [];
const paths = readdirSync("src", { recursive: true }).filter((name) => name.endsWith(".ts"));
for (const path of paths) {
  const [part, text] = [partOf(path), readFileSync(`src/${path}`, "utf8")];
  if (!part) faults.push(`${path}: its folder is in no layer`);
  for (const [, name] of text.matchAll(/(?:from |import\()"([#.][^"]+)"/g)) {
    const other = partOf(name.startsWith("#") ? `${name.slice(1)}/` : join(dirname(path), name));
    if (other && other !== part && depthOf(other) <= depthOf(part))
      faults.push(`${path}: ${part} may not import ${other}`);
  }
  for (const [pattern, applies, rule] of RULES)
    if (applies(part) && pattern.test(text)) faults.push(`${path}: ${rule}`);
}
for (const folder of new Set(paths.map(dirname))) {
  if (paths.filter((path) => dirname(path) === folder && !path.endsWith("/index.ts")).length > MOST_FILES)
    faults.push(`${folder}: it has more than ${MOST_FILES} files`);
}
for (const fault of faults) console.error(`src/${fault}`);
process.exitCode = faults.length > 0 ? 1 : 0;

// Imports point down this list, and only src/cli touches `process`. See docs/architecture.md.
import { readdirSync, readFileSync } from "node:fs";

const LAYERS = [
  ["cli"],
  ["report"],
  ["commands"],
  ["host", "swarm"],
  ["gateway", "history"],
  ["compose", "kubernetes"],
  ["docker", "hooks"],
  ["plan"],
  ["model"],
];
const PURE = ["plan", "model"];
const depth = (folder) => LAYERS.findIndex((layer) => layer.includes(folder));

const faults = [];
for (const path of readdirSync("src", { recursive: true }).filter((name) => name.endsWith(".ts"))) {
  const [folder] = path.split("/");
  const text = readFileSync(`src/${path}`, "utf8");
  if (depth(folder) < 0) faults.push(`${path}: its folder is in no layer`);
  for (const [, other] of text.matchAll(/(?:from |import\()"\.\.\/(\w+)\//g)) {
    if (depth(other) <= depth(folder)) faults.push(`${path}: ${folder} may not import ${other}`);
  }
  if (folder !== "cli" && /\bprocess\.[a-z]/.test(text)) faults.push(`${path}: only cli may touch process`);
  if (PURE.includes(folder) && /"node:(?!crypto|util|path\/posix)|Date\.now|new Date\(\)/.test(text)) {
    faults.push(`${path}: ${folder} is pure, with no I/O and no clock`);
  }
}
for (const fault of faults) console.error(`src/${fault}`);
process.exitCode = faults.length > 0 ? 1 : 0;

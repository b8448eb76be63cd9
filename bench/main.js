// usage: npm run bench -- [--repeats N] [SECTION...]      Tables go to standard output, progress to standard error.
import { cpus, loadavg } from "node:os";
import { parseArgs } from "node:util";
import { PLUGINS } from "../test/support/plugins.js";
import { docker } from "../test/support/run.js";
import { cleanUp } from "./site.js";

const SECTIONS = [
  "requests",
  "update",
  "trial",
  "gateway",
  "handover",
  "edge",
  "unchanged",
  "replicas",
  "history",
  "manifests",
];

const { values, positionals } = parseArgs({
  options: { repeats: { type: "string", default: "3" } },
  allowPositionals: true,
});
const repeats = Number(values.repeats);
if (!Number.isInteger(repeats) || repeats < 1 || positionals.some((name) => !SECTIONS.includes(name))) {
  console.error(`usage: npm run bench -- [--repeats N] [${SECTIONS.join("|")}]...`);
  process.exit(2);
}
process.once("SIGINT", () => cleanUp().finally(() => process.exit(130)));

const setting = [
  `${cpus().length} cores (${cpus()[0].model}), load ${loadavg()[0].toFixed(1)} at the start`,
  `engine ${await docker("version", "--format={{.Server.Version}}")}`,
  `Compose ${await docker("compose", "version", "--short")}`,
  PLUGINS.rollout ? await docker("rollout", "--version") : "docker-rollout is not installed",
  `Node ${process.versions.node}`,
];
console.log(`Medians of ${repeats}. ${setting.join("; ")}.`);

for (const name of positionals.length > 0 ? positionals : SECTIONS) {
  const began = Date.now();
  try {
    const { measure } = await import(`./sections/${name}.js`);
    console.log(`\n${await measure(repeats)}`);
  } catch (error) {
    console.log(`\nThe section ${name} failed: ${error.message}`);
    process.exitCode = 1;
  }
  await cleanUp();
  console.error(`${name} took ${Math.round((Date.now() - began) / 1000)} s`);
}

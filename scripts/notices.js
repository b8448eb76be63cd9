import { readdirSync, readFileSync } from "node:fs";

/** The licence of each package that the bundled files belong to. Throws for a package that has none. */
export function notices(files) {
  const folders = new Set(files.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
  const sections = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    if (!file) throw new Error(`${name} is bundled, and has no licence file to ship.`);
    return `${name} ${version} (${license})\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
  });
  return ["docker-orchestrate includes these packages.\n", ...sections].join(`\n${"-".repeat(80)}\n\n`);
}

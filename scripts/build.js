// Bundles the command with all its dependencies, and gathers their licences.
import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { notices } from "./notices.js";

const outdir = process.argv[2] ?? "dist";
rmSync(outdir, { recursive: true, force: true });
// CommonJS, since Node starts it sooner. The launcher is a file of its own, so that the metadata call reads no more.
const { metafile } = await build({
  entryPoints: { "docker-orchestrate": "src/cli/main.ts", program: "src/cli/program.ts" },
  outdir,
  bundle: true,
  format: "cjs",
  platform: "node",
  target: "node20",
  supported: { "dynamic-import": false },
  minifyWhitespace: true,
  minifySyntax: true,
  // yaml's build for Node is CommonJS, which cannot be shaken, and prints documents when LOG_TOKENS is set.
  alias: { yaml: "./node_modules/yaml/browser/index.js" },
  plugins: [
    {
      name: "launcher",
      setup: (bundler) =>
        bundler.onResolve({ filter: /^\.\/program\.ts$/ }, ({ importer }) =>
          importer.endsWith("main.ts") ? { path: "./program.js", external: true } : undefined,
        ),
    },
  ],
  metafile: true,
  logLevel: "warning",
});
writeFileSync(`${outdir}/package.json`, '{ "type": "commonjs" }\n');
writeFileSync(`${outdir}/THIRD-PARTY-NOTICES.txt`, notices(Object.keys(metafile.inputs)));
// The launcher is a shell script and JavaScript at once. The shell answers Docker's metadata call without starting Node,
// and its `--` keeps Node from taking the user's --env-file for its own.
const launcher = `${outdir}/docker-orchestrate.js`;
const metadata = execFileSync(process.execPath, [launcher, "docker-cli-plugin-metadata"], { encoding: "utf8" }).trim();
const shell = `":" //; [ "$1" != docker-cli-plugin-metadata ] || exec echo '${metadata}'; exec node -- "$0" "$@"`;
writeFileSync(launcher, `#!/bin/sh\n${shell}\n${readFileSync(launcher, "utf8")}`);
chmodSync(launcher, 0o755);

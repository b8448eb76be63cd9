// Bundles the command with all its dependencies, and gathers their licences.
import { chmodSync, rmSync, writeFileSync } from "node:fs";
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
chmodSync(`${outdir}/docker-orchestrate.js`, 0o755);

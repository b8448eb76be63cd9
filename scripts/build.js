// Bundles the command. Chunks keep rarely used code, and everything but the plugin's metadata, out of start-up.
import { chmodSync, rmSync } from "node:fs";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "dist";
rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: { "docker-orchestrate": "src/cli/main.ts" },
  outdir,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // commander and yaml are CommonJS, and require Node's own modules.
  banner: { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' },
  logLevel: "warning",
});
chmodSync(`${outdir}/docker-orchestrate.js`, 0o755);

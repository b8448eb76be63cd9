// Makes one executable for this machine's system, which needs no Node. usage: build-binary.js [FOLDER]
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { resolve } from "node:path";

const BUN_VERSION = "1.5.0";
const NOTICES = "THIRD-PARTY-NOTICES.txt";
const RUNTIME_NOTICE = `
The executable also holds the runtime Bun ${BUN_VERSION} (MIT), which links JavaScriptCore (LGPL 2) and other libraries.
Their licences, and how to link them anew: https://github.com/oven-sh/bun/blob/bun-v${BUN_VERSION}/LICENSE.md
`;

/** Bun is large, and only this script needs it, so it is no dependency of the project. */
function installBun() {
  const name = `@oven/bun-${process.platform}-${process.arch.replace("arm64", "aarch64")}`;
  const prefix = resolve(`node_modules/.cache/bun-${BUN_VERSION}`);
  const program = `${prefix}/node_modules/${name}/bin/bun`;
  const flags = [`--prefix=${prefix}`, "--no-save", "--ignore-scripts", "--no-audit", "--no-fund"];
  if (!existsSync(program)) execFileSync("npm", ["install", ...flags, `${name}@${BUN_VERSION}`], { stdio: "inherit" });
  return program;
}

const outdir = resolve(process.argv[2] ?? "build");
const outfile = `${outdir}/docker-orchestrate`;
const bun = installBun();
const bundle = mkdtempSync(`${tmpdir()}/orchestrate-binary-`);
try {
  execFileSync(process.execPath, ["scripts/build.js", bundle], { stdio: "inherit" });
  // It runs in the user's project, whose `.env` is Compose's to read, and whose bunfig.toml could make it run code.
  const sealed = ["dotenv", "bunfig", "tsconfig", "package-json"].map((file) => `--no-compile-autoload-${file}`);
  execFileSync(bun, ["build", "--compile", "--bytecode", ...sealed, `--outfile=${outfile}`, "docker-orchestrate.js"], {
    cwd: bundle,
    stdio: "inherit",
  });
  copyFileSync("LICENSE", `${outdir}/LICENSE`);
  writeFileSync(`${outdir}/${NOTICES}`, readFileSync(`${bundle}/${NOTICES}`, "utf8") + RUNTIME_NOTICE);
} finally {
  rmSync(bundle, { recursive: true });
}

// npm runs this to build a package that it got from git. For a global install it leaves out the tools that build it.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

if (!existsSync("node_modules/esbuild")) {
  const here = ["--global=false", "--location=project", "--prefix=."];
  execFileSync("npm", ["ci", ...here, "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], {
    stdio: "inherit",
  });
}
await import("./build.js");

// Puts this program where the Docker CLI finds it.
import { spawnSync } from "node:child_process";
import { chmodSync, copyFileSync, existsSync, mkdirSync, realpathSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Command } from "@commander-js/extra-typings";
import { messageOf, refusal } from "#util";
import { inert } from "#views/text";
import { findPlugin, userPluginFolder } from "../plugin/docker-cli.ts";
import type { Invocation } from "../plugin/invocation.ts";
import { METADATA, METADATA_COMMAND } from "../plugin/metadata.ts";
import type { Define } from "../runner.ts";

const METADATA_TIMEOUT_MS = 10_000;

/** Asks the program what Docker asks every plugin. */
function isOurs(path: string): boolean {
  const { stdout } = spawnSync(path, [METADATA_COMMAND], { encoding: "utf8", timeout: METADATA_TIMEOUT_MS });
  try {
    return JSON.parse(stdout).Vendor === METADATA.Vendor;
  } catch {
    return false;
  }
}

/** A package is linked, so that npm's upgrades reach Docker. The executable is copied, so that its download can go. */
function place(path: string): void {
  const script = process.argv[1] ?? "";
  const draft = resolve(dirname(path), `.orchestrate-${process.pid}`);
  mkdirSync(dirname(path), { recursive: true });
  try {
    if (script.startsWith("/$bunfs/")) {
      copyFileSync(process.execPath, draft);
      chmodSync(draft, 0o755);
    } else symlinkSync(realpathSync(script), draft);
    // A rename replaces a program that is running, and never writes through a link.
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

export function addInstallCommand(program: Command, define: Define, invocation: Invocation): void {
  define(
    program
      .command("install")
      .description("install this program as a plugin of the Docker CLI")
      .option("--directory <path>", "the folder of plugins (default: ~/.docker/cli-plugins)")
      .option("--force", "replace another program named docker-orchestrate"),
    "install --directory /usr/local/lib/docker/cli-plugins",
    async ({ confirm, emit, flags, show }) => {
      const path = resolve(flags.directory ?? userPluginFolder(invocation), "docker-orchestrate");
      if (existsSync(path) && !flags.force && !isOurs(path)) {
        const clash = `${path} is another program.`;
        if (!(await confirm?.(`${clash} It would be replaced.`)))
          throw refusal(`${clash} Nothing was changed.`, "Add --force to replace it.");
      }
      try {
        place(path);
      } catch (error) {
        throw refusal(`Cannot write ${path}: ${messageOf(error)}`, "Choose another folder with --directory.");
      }
      const found = findPlugin(invocation, "orchestrate");
      const reached = found !== undefined && realpathSync(found) === realpathSync(path);
      if (!reached) {
        const text = found
          ? `Docker finds ${found} first, and runs that.`
          : "Docker does not look in that folder. Add it to cliPluginsExtraDirs in Docker's config.json.";
        emit({ type: "warning", text });
      }
      await show({ path }, () => inert(`Installed ${path}.${reached ? " Try: docker orchestrate --help" : ""}`));
    },
  );
}

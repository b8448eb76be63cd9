// The process, as commands see it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readlinkSync } from "node:fs";
import { connect } from "node:net";
import { hostname, userInfo } from "node:os";
import { createInterface } from "node:readline/promises";
import { text } from "node:stream/consumers";
import type { Self } from "#history/lock";
import type { Context } from "#session";
import { failure, Problem } from "#util";
import type { Reporter } from "#views/reporter";
import { inert } from "#views/text";
import { EXIT } from "./options.ts";
import { dockerCli } from "./plugin/docker-cli.ts";
import type { Invocation } from "./plugin/invocation.ts";

const SOCKET_POLL_MS = 500;

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function describeSelf(command: string): Self {
  const { env } = process;
  const name =
    env.GITHUB_ACTOR ?? env.GITLAB_USER_LOGIN ?? env.SUDO_USER ?? attempt(() => userInfo().username) ?? "unknown";
  // Containers on one machine can share a host name, and still see different processes.
  const space = attempt(
    () => `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${readlinkSync("/proc/self/ns/pid")}`,
  );
  return {
    user: `${name}@${hostname()}`,
    command,
    machine: `${hostname()} ${space ?? ""}`,
    pid: process.pid,
    isRunning(pid) {
      try {
        process.kill(pid, 0);
      } catch (error) {
        return (error as NodeJS.ErrnoException).code === "EPERM";
      }
      // A killed process stays, as a zombie, until its parent has waited for it.
      return !/\) Z /.test(attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "");
    },
  };
}

/** The first signal asks for a safe stop. Only the third ends the process at once, as with Docker itself. */
function interruption(reporter: Reporter, changes: boolean): AbortController {
  const controller = new AbortController();
  let count = 0;
  const abort = (): void => controller.abort(new Problem("interrupted", "Interrupted."));
  const text = "Interrupted. Stopping at a point where every service serves.";
  if (changes) controller.signal.addEventListener("abort", () => reporter.emit({ type: "warning", text }));
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    process.on(signal, () => (++count >= 3 ? process.exit(EXIT.interrupted) : abort()));
  }
  // A lost terminal is no reason to leave a rollout half done.
  process.on("SIGHUP", () => {});
  onPluginSocketClosed(abort);
  return controller;
}

/** A signal sent to `docker` alone is not passed on to its plugin; it closes a socket instead. */
function onPluginSocketClosed(act: () => void): void {
  const socket = process.env.DOCKER_CLI_PLUGIN_SOCKET;
  if (!socket) return;
  if (!socket.startsWith("@"))
    return void connect(socket)
      .on("end", act)
      .on("error", () => {})
      .resume()
      .unref();
  // Node 20 pads the name of an abstract socket, and so cannot connect to Go's.
  const listening = (): boolean => attempt(() => readFileSync("/proc/net/unix", "latin1").includes(socket)) ?? true;
  setInterval(() => listening() || act(), SOCKET_POLL_MS).unref();
}

/** `changes` is false for a command that only reads, and for a dry run. */
export function createContext(
  invocation: Invocation,
  reporter: Reporter,
  command: string,
  changes: boolean,
): Omit<Context, "flags"> {
  const cli = dockerCli(invocation);
  const { env, cwd } = cli;
  const controller = interruption(reporter, changes);
  const { signal } = controller;
  let input: Promise<string> | undefined;
  const confirm = async (question: string): Promise<boolean> => {
    reporter.stop();
    const prompt = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
    try {
      const answer = await Promise.race([
        prompt.question(`${inert(question)}\nGo on? [y/N] `, { signal }),
        once(prompt, "close").then(() => ""),
      ]);
      return /^y(es)?$/i.test(answer.trim());
    } catch {
      throw signal.reason;
    } finally {
      prompt.close();
    }
  };
  return {
    cli,
    hooks: {
      env: { ...env, ...invocation.dockerEnv },
      cwd,
      killGroup: (leader, name) => void attempt(() => process.kill(-leader, name)),
    },
    self: describeSelf(command),
    emit: reporter.emit,
    concealer: reporter.concealer,
    typed: invocation.args,
    signal,
    confirm: process.stdin.isTTY && process.stderr.isTTY ? confirm : undefined,
    readStdin() {
      input ??= text(process.stdin);
      return input;
    },
    async edit(path) {
      const editor = process.env.EDITOR || process.env.VISUAL || "vi";
      // The variable may hold flags, as in `code --wait`.
      const [status] = await once(spawn("/bin/sh", ["-c", `${editor} "$1"`, "sh", path], { stdio: "inherit" }), "exit");
      if (status !== 0) throw failure(`The editor (${editor}) exited with status ${status}. Nothing was changed.`);
    },
  };
}

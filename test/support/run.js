import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

/** Resolves with the first truthy result of `probe`. A probe that throws is tried again. */
export async function until(probe, what = String(probe), limitMs = 90_000) {
  const deadline = Date.now() + limitMs;
  let last;
  while (Date.now() < deadline) {
    try {
      last = await probe();
      if (last) return last;
    } catch (error) {
      last = error;
    }
    await sleep(120);
  }
  assert.fail(`Gave up waiting for ${what}. Last: ${last}`);
}

/** Starts a program in a process group of its own. `done` resolves with its status and output. */
export function start(program, args, { env, input, ...options } = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, detached: true, timeout: 300_000, ...options });
  const seen = { stdout: "", stderr: "", output: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (chunk) => {
      seen[name] += chunk;
      seen.output += chunk;
    });
  }
  child.stdin.on("error", () => {}).end(input);
  let ended = false;
  const done = new Promise((resolve, reject) => {
    child.on("error", reject).on("close", (status, signal) => {
      ended = true;
      resolve({ status: status ?? signal, ...seen });
    });
  });
  return {
    child,
    done,
    /** Signals the whole group, as a terminal does. */
    signal: (name) => ended || process.kill(-child.pid, name),
    async printed(pattern) {
      await until(() => ended || pattern.test(seen.output), `output ${pattern}`);
      assert.match(seen.output, pattern);
    },
  };
}

export const run = (program, args, options) => start(program, args, options).done;

export function expectStatus(result, status) {
  assert.equal(result.status, status, `Expected status ${status}, got ${result.status}:\n${result.output}`);
  return result;
}

export const docker = async (...args) => expectStatus(await run("docker", args), 0).stdout.trim();

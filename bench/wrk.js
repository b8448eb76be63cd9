// Load from wrk, and an app that keeps up with it.
import { expectStatus, run } from "../test/support/run.js";

const UNIT_MS = { us: 0.001, ms: 1, s: 1000 };

export const nginx = (server) => `events {}\nhttp { access_log off; keepalive_requests 1000000; ${server} }`;

/** An nginx that answers at once, so that the proxy is what limits the rate. */
export const APP_CONF = nginx("server { listen 8080; return 200 ok; }");

export async function wrk(url, connections, seconds) {
  const { stdout } = expectStatus(await run("wrk", ["-t1", `-c${connections}`, `-d${seconds}s`, "--latency", url]), 0);
  const [, amount, unit] = /50%\s+([\d.]+)(\w+)/.exec(stdout);
  const errors =
    stdout
      .match(/Socket errors.*|(?<=Non-2xx or 3xx responses).*/g)
      ?.join()
      .match(/\d+/g) ?? [];
  return {
    perSecond: Number(/Requests\/sec:\s+([\d.]+)/.exec(stdout)[1]),
    latency: amount * UNIT_MS[unit],
    failed: errors.reduce((sum, count) => sum + Number(count), 0),
  };
}

export async function megabytes(p, { Id }) {
  const [, amount, unit] = /([\d.]+)(\w)/.exec(await p.docker("stats", "--no-stream", "--format={{.MemUsage}}", Id));
  return (amount * 1024 ** ("KMG".indexOf(unit.toUpperCase()) + 1)) / 1e6;
}

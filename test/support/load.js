import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

const LIMIT_MS = 600_000;

/** One request to a loopback port, never retried. Resolves with `{ body }` or `{ error }`. `tls` has `servername` and `ca`. */
export function send(
  port,
  { method = "GET", path = "/", agent = false, timeoutMs = 30_000, headers, onResponse, tls } = {},
) {
  return new Promise((resolve) => {
    const options = { host: "127.0.0.1", port, method, path, agent, headers, signal: AbortSignal.timeout(timeoutMs) };
    const secure = tls && { ...tls, headers: { host: tls.servername, ...headers } };
    const request = (tls ? https : http).request({ ...options, ...secure }, (response) => {
      let body = "";
      onResponse?.(response);
      response.on("data", (chunk) => {
        body += chunk;
      });
      response.on("end", () => resolve(response.statusCode === 200 ? { body } : { error: response.statusCode }));
      response.on("error", (error) => resolve({ error: error.code }));
    });
    request.on("error", (error) => resolve({ error: error.code }));
    request.end(method === "POST" ? "x=1" : undefined);
  });
}

/** Traffic until `stop()`. Half of the clients keep their connection, and every other request is a POST, unless `only` names a method. */
export function startLoad(port, { clients = 16, pauseMs = 5, timeoutMs, keepAlive = true, only, tls } = {}) {
  const tally = { sent: 0, failed: 0, errors: {}, failedGets: 0, answers: {}, slowestMs: 0 };
  let end = Date.now() + LIMIT_MS;
  const client = async (index) => {
    const agent = new (tls ? https : http).Agent({ keepAlive: keepAlive && index % 2 === 0 });
    for (let n = 0; Date.now() < end; n++) {
      const began = Date.now();
      const method = only ?? (n % 2 ? "POST" : "GET");
      const { body, error } = await send(port, { agent, method, timeoutMs, tls });
      tally.sent++;
      tally.slowestMs = Math.max(tally.slowestMs, Date.now() - began);
      if (error) tally.failed++;
      if (error && method === "GET") tally.failedGets++;
      const [counts, key] = error ? [tally.errors, error] : [tally.answers, body];
      counts[key] = (counts[key] ?? 0) + 1;
      await sleep(error ? 50 : pauseMs);
    }
    agent.destroy();
  };
  const running = Promise.all(Array.from({ length: clients }, (_, index) => client(index)));
  return {
    tally,
    async stop() {
      end = 0;
      await running;
      return tally;
    },
  };
}

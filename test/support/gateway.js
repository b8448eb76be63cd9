import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parseDocument } from "yaml";
import { send, startLoad } from "./load.js";
import { app, freePort, HAPROXY, project, ROOT } from "./project.js";
import { until } from "./run.js";

/** GATEWAY_IMAGE runs the gateway's tests on another HAProxy. */
export const GATEWAY_IMAGE = process.env.GATEWAY_IMAGE ?? HAPROXY;
export const EXPOSE = `expose web --image ${GATEWAY_IMAGE}`;

/** Settings that make a service run echo-app.cjs. */
export const ECHO = {
  command: ["node", "-e", readFileSync(`${ROOT}/test/support/echo-app.cjs`, "utf8").replaceAll("$", "$$$$")],
};

/** A health check that tells the gateway nothing. A version with BROKEN fails it, and answers requests all the same. */
export const OPAQUE_CHECK = {
  healthcheck: {
    test: 'test -z "$$BROKEN" && test ! -e /tmp/sick && nc 127.0.0.1 8080 -e true',
    interval: "4s",
    retries: 60,
  },
};

/** Changes a project's compose.yaml at a path. */
export function edit(p, path, value) {
  const document = parseDocument(readFileSync(`${p.dir}/compose.yaml`, "utf8"));
  document.setIn(path, value);
  p.write("compose.yaml", String(document));
}

export const setting = (p, key, value) => edit(p, ["services", "web", "x-gateway", key], value);

/** A project whose `web` runs echo-app.cjs, and has been given a gateway on `port`. Nothing runs yet. */
export async function withGateway(
  t,
  { web, flags = "--http", settings = {}, services, host = "127.0.0.1", ...model } = {},
) {
  const port = await freePort();
  const p = project(t, {
    services: { web: app({ ...ECHO, ports: [`${host}:${port}:8080`], ...web }), ...services },
    ...model,
  });
  await p.ok(`${EXPOSE} ${flags}`);
  for (const [key, value] of Object.entries(settings)) setting(p, key, value);
  if (Object.keys(settings).length > 0) await p.ok("expose web");
  return Object.assign(p, { port });
}

/** The same, deployed. */
export async function behindGateway(t, options, variables) {
  const p = await withGateway(t, options);
  await p.ok("deploy", variables);
  return p;
}

/** Resolves when `count` more requests of the load have ended. */
export function moreRequests({ tally }, count = 100) {
  const goal = tally.sent + count;
  return until(() => tally.sent >= goal, `${count} more requests`);
}

/** Starts load on the port once that answers. */
export async function load(t, port, options) {
  await until(async () => (await send(port, { tls: options?.tls })).body, "a first answer");
  const running = startLoad(port, { clients: 4, pauseMs: 10, ...options });
  t.after(() => running.stop());
  return running;
}

/** The different answers to some requests in a row, sorted. An error counts as its code. */
export async function answers(port, options, count = 20) {
  const seen = new Set();
  for (let n = 0; n < count; n++) seen.add(String(Object.values(await send(port, options))));
  return [...seen].sort();
}

export const assertNoneFailed = async (running) => assert.deepEqual((await running.stop()).errors, {});
export const answered = (running, version) => until(() => running.tally.answers[version], `an answer from ${version}`);
export const gatewayLog = async (p) => (await p.compose("logs --no-log-prefix web-gateway")).output;

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Engine } from "../../src/docker/engine.ts";
import { detectMode } from "../../src/traffic/expose/detect.ts";
import { planExpose } from "../../src/traffic/expose/plan.ts";
import { LEASE_SECONDS } from "../../src/traffic/gateway/layout.ts";
import { pinGateway } from "../../src/traffic/gateway/pinning.ts";
import { checkGateway, reloadGateway } from "../../src/traffic/gateway/reload.ts";
import { defineGateway } from "../../src/traffic/gateway/service.ts";
import { send, startLoad } from "./load.js";
import { APP, freePort, HAPROXY, project, ROOT } from "./project.js";
import { until } from "./run.js";

// What the gateway's tests use of the source directly.
export { checkGateway, detectMode, LEASE_SECONDS, pinGateway, reloadGateway };

/** GATEWAY_IMAGE runs the gateway's tests on another HAProxy. */
export const GATEWAY_IMAGE = process.env.GATEWAY_IMAGE ?? HAPROXY;

export async function connectEngine(t) {
  const engine = await Engine.connect({ program: "docker", flags: [], env: process.env, cwd: process.cwd() });
  t.after(() => engine.close());
  return engine;
}

/**
 * A project in which a gateway publishes `web` twice: as HTTP on `port`, and as TCP on `tcpPort`.
 * `files(edit)` gives the gateway's files with its configuration edited.
 */
export async function behindGateway(t, { web = {}, replicas = 1, services = {} } = {}) {
  const [engine, port, tcpPort] = await Promise.all([connectEngine(t), freePort(), freePort()]);
  const { name, service, configs } = defineGateway({
    service: "web",
    image: GATEWAY_IMAGE,
    networks: ["default"],
    ports: [
      { listen: 80, target: 8080, published: String(port), mode: "http" },
      { listen: 81, target: 8080, published: String(tcpPort), mode: "tcp" },
    ],
  });
  const definition = { image: APP, environment: { VERSION: "${VERSION:-v1}", BROKEN: "${BROKEN:-}" }, ...web };
  const p = project(t, { services: { web: definition, [name]: service, ...services }, configs });
  await p.compose(`up -d --scale web=${replicas}`);
  const files = (edit) =>
    service.configs.map(({ source, target }) => ({
      path: target,
      mode: 0o444,
      content: Buffer.from(source === name ? edit(configs[source].content) : configs[source].content),
    }));
  return { p, engine, port, tcpPort, files, ...(await replicasOf(p)) };
}

/** Applies `expose web` to the named files of a project. */
export async function expose(p, names, input) {
  const model = JSON.parse((await p.compose("config --format json")).stdout);
  const files = names.map((name) => ({ path: join(p.dir, name), text: readFileSync(join(p.dir, name), "utf8") }));
  const options = { image: GATEWAY_IMAGE, mode: "http" };
  const plan = planExpose({ model, files, directory: p.dir, service: "web", options, ...input });
  for (const { path, after } of plan.files ?? []) writeFileSync(path, after);
  return plan;
}

/** The running gateway of `web`, and ways to change its replicas by hand. */
export async function replicasOf(p) {
  const [gateway] = await p.ids("web-gateway");
  const endpoints = async () =>
    (await p.running("web")).map(({ Id, NetworkSettings }) => ({
      id: Id,
      address: Object.values(NetworkSettings.Networks)[0].IPAddress,
    }));
  return {
    gateway,
    endpoints,
    /** Starts one more replica, and resolves with its endpoint. */
    async add(variables) {
      const before = await p.ids("web");
      await p.compose(`up -d --no-deps --no-recreate --scale web=${before.length + 1} web`, variables);
      return (await endpoints()).find(({ id }) => !before.includes(id));
    },
    remove: ({ id }) => p.docker("rm", "-f", id),
  };
}

/** Resolves when `count` more requests of the load have ended. */
export function moreRequests({ tally }, count = 100) {
  const goal = tally.sent + count;
  return until(() => tally.sent >= goal, `${count} more requests`);
}

/** Settings that make a service run echo-app.cjs. */
export const ECHO = {
  command: ["node", "-e", readFileSync(`${ROOT}/test/support/echo-app.cjs`, "utf8").replaceAll("$", "$$$$")],
};

/** Starts load on the port once that answers. */
export async function load(t, port, options) {
  await until(async () => (await send(port)).body, "a first answer");
  const running = startLoad(port, { clients: 4, pauseMs: 10, ...options });
  t.after(() => running.stop());
  return running;
}

export const assertNoneFailed = async (running) => assert.deepEqual((await running.stop()).errors, {});
export const answered = (running, version) => until(() => running.tally.answers[version], `an answer from ${version}`);
export const listening = (router, endpoint) => until(() => router.accepts(endpoint), "the replica to listen");

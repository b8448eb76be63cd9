// The edge takes ports 80 and 443 of a whole engine. So its tests run only on the lab's, one after the other.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import https from "node:https";
import { LAB_HOME, NO_LAB } from "./engine.js";
import { ECHO, EXPOSE } from "./gateway.js";
import { send } from "./load.js";
import { app, CADDY, project } from "./project.js";
import { docker, run } from "./run.js";

export const EDGE = "orchestrate-edge-caddy-1";
export const EDGE_ENV = { ORCHESTRATE_EDGE_IMAGE: CADDY };

export const NO_EDGE = NO_LAB || (!process.env.DOCKER_HOST?.includes(LAB_HOME) && "needs the lab's engine");

export async function removeEdge() {
  await run("docker", ["rm", "-f", EDGE]);
  await run("docker", ["network", "rm", "orchestrate-edge_default"]);
  await run("docker", ["volume", "rm", "orchestrate-edge_data"]);
}

/** A project whose `web` runs echo-app.cjs, answers with `version`, and has been exposed with `flags`. */
export async function siteProject(t, version, flags, { web, files } = {}) {
  // A network that the edge is on could not be removed.
  t.after(removeEdge);
  const model = { services: { web: app({ ...ECHO, ...web }) } };
  const p = project(t, model, { files, env: { ...EDGE_ENV, VERSION: version } });
  return Object.assign(p, { exposed: await p.ok(`${EXPOSE} ${flags}`) });
}

/** The root of the edge's own authority. */
export const localRoot = () => docker("exec", EDGE, "cat", "/data/caddy/pki/authorities/local/root.crt");

/** The body, or the status or error, of one request over HTTPS. */
export async function visit(servername, ca, options) {
  const { body, error } = await send(443, { tls: { servername, ca }, ...options });
  return body ?? error;
}

const soon = () => ({ signal: AbortSignal.timeout(30_000) });

/** An open WebSocket. The result checks that it still echoes. */
export async function webSocket(t, servername, ca) {
  const headers = {
    host: servername,
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-key": randomBytes(16).toString("base64"),
    "sec-websocket-version": "13",
  };
  const [, socket] = await once(https.request({ host: "127.0.0.1", servername, ca, headers }).end(), "upgrade", soon());
  t.after(() => socket.destroy());
  socket.on("error", () => {});
  return async () => {
    socket.write("ping");
    assert.equal(String(await once(socket, "data", soon())), "ping");
  };
}

// The least that any rollout must do, in bare Engine API calls: start the new, wait until they listen, remove the old.
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { ENDPOINT } from "../test/support/plugins.js";

const LISTEN_LIMIT_MS = 60_000;

async function api(method, path, body) {
  const options = { socketPath: ENDPOINT.replace("unix://", ""), method, path };
  const response = await new Promise((resolve, reject) =>
    request(options, resolve)
      .on("error", reject)
      .setHeader("content-type", "application/json")
      .end(JSON.stringify(body)),
  );
  const answer = await text(response);
  if (response.statusCode >= 400) throw new Error(`${method} ${path}: ${answer}`);
  return answer && JSON.parse(answer);
}

async function listening(host) {
  for (const deadline = Date.now() + LISTEN_LIMIT_MS; Date.now() < deadline; await sleep(10)) {
    const socket = connect({ host, port: 8080, timeout: 1000 });
    const open = await new Promise((resolve) => {
      for (const event of ["connect", "error", "timeout"]) socket.on(event, () => resolve(event === "connect"));
    });
    socket.destroy();
    if (open) return;
  }
  throw new Error(`The container at ${host} cannot be reached from this machine.`);
}

/** Replaces the project's containers with copies of themselves. */
export async function floor(p, { RELEASE }) {
  const old = await p.containers();
  const began = performance.now();
  await Promise.all(
    old.map(async ({ Config, HostConfig }, n) => {
      const { Id } = await api("POST", `/containers/create?name=${p.name}-${RELEASE}-${n}`, { ...Config, HostConfig });
      await api("POST", `/containers/${Id}/start`);
      const { NetworkSettings } = await api("GET", `/containers/${Id}/json`);
      await listening(Object.values(NetworkSettings.Networks)[0].IPAddress);
    }),
  );
  await Promise.all(
    old.map(({ Id }) => api("POST", `/containers/${Id}/stop`).then(() => api("DELETE", `/containers/${Id}`))),
  );
  return { seconds: (performance.now() - began) / 1000 };
}

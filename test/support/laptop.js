// A second engine, from which `--send` takes images.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { temporaryFolder } from "./plugins.js";

/** The variables of a command that builds on `laptop` and deploys to `server`. Both come from `ownEngine`. */
export const between = (laptop, server) => ({ ...server?.env, ORCHESTRATE_BUILD_HOST: laptop.env.DOCKER_HOST });

/**
 * A relay to the engine that counts what is sent to it. `after(bytes, act)` passes that many more bytes of one
 * connection on, then calls `act` and cuts the connection.
 */
export async function meteredLink(t, engine) {
  const path = `${temporaryFolder(t)}/engine.sock`;
  const open = new Set();
  let [total, trap] = [0, undefined];
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const sides = [client, connect({ path: engine.env.DOCKER_HOST.slice(7), allowHalfOpen: true })];
    let own = 0;
    for (const [index, side] of sides.entries()) {
      open.add(side.on("error", () => {}).on("close", () => sides[1 - index].end()));
      side.pipe(sides[1 - index]);
    }
    client.on("data", ({ length }) => {
      total += length;
      own += length;
      if (!trap || own < trap.bytes) return;
      trap.act();
      trap = undefined;
      for (const side of sides) side.destroy();
    });
  }).listen(path);
  await once(server, "listening");
  t.after(() => {
    for (const side of open) side.destroy();
    server.close();
  });
  return {
    env: { DOCKER_HOST: `unix://${path}`, DOCKER_CONTEXT: undefined },
    after(bytes, act = () => {}) {
      trap = { bytes, act };
    },
    /** Resolves with the result of `work`, and the bytes that were sent meanwhile. */
    async measure(work) {
      const before = total;
      return { ...(await work()), bytes: total - before };
    },
  };
}

import { readFileSync } from "node:fs";
import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { load, moreRequests, withGateway } from "./gateway.js";
import { send } from "./load.js";
import { ROOT } from "./project.js";

export const SITE_APP = readFileSync(`${ROOT}/test/support/site-app.cjs`, "utf8");

/** Settings that make a service run site-app.cjs. */
export const SITE = {
  command: ["node", "-e", SITE_APP.replaceAll("$", "$$$$")],
  environment: { FAILS: "${FAILS:-}", DROPS: "${DROPS:-}", SLOW_MS: "${SLOW_MS:-}", DB_PASSWORD: "hunter2hunter2" },
};

/** A version that passes its health check and fails every request. */
export const ALL_500 = { VERSION: "bad", FAILS: "1" };

/** Version v1 of the site, deployed behind a gateway. A test makes it fail by writing a file into `shared/`. */
export async function site(t, { replicas, update, web, ...options } = {}) {
  const p = await withGateway(t, { web: { ...SITE, replicas, update, ...web }, ...options });
  p.write("shared/README", "");
  await p.ok("deploy");
  return p;
}

/** For a site whose test makes it fail. */
export const SHARED = { volumes: ["./shared:/shared:ro"] };

/** The suite's load of 16 clients, once it is under way. */
export async function fullLoad(t, port) {
  const running = await load(t, port, { clients: 16, pauseMs: 5 });
  await moreRequests(running, 300);
  return running;
}

/** How many of some requests each version answered. An error counts as its code. */
export async function spread(port, count, options) {
  const [counts, agent] = [{}, new Agent({ keepAlive: true })];
  for (let n = 0; n < count; n++) {
    const { body, error } = await send(port, { agent, ...options });
    counts[body ?? error] = (counts[body ?? error] ?? 0) + 1;
  }
  agent.destroy();
  return counts;
}

/** Visitors who load a page, and its script at once or a little later. `lost` has what they did not get. */
export function browse(t, port, { cookies = false } = {}) {
  const tally = { sent: 0, lost: [], answers: {} };
  let going = true;
  const visitor = async (_, index) => {
    let cookie;
    const get = async (path) => {
      const onResponse = ({ headers }) => {
        if (cookies) cookie = headers["set-cookie"]?.[0].split(";")[0] ?? cookie;
      };
      const { body, error } = await send(port, { path, headers: cookie && { cookie }, onResponse });
      if (error) tally.lost.push(`${error} for ${path}`);
      return body;
    };
    while (going) {
      const script = await get("/page");
      await sleep([0, 10, 100, 500][index % 4]);
      const version = script && (await get(script));
      tally.answers[version] = (tally.answers[version] ?? 0) + 1;
      tally.sent++;
      // Now and then a visitor leaves, and a new one comes.
      if (tally.sent % 20 === 0) cookie = undefined;
      await sleep(20);
    }
  };
  const running = Promise.all(Array.from({ length: 16 }, visitor));
  const stop = async () => {
    going = false;
    await running;
    return tally;
  };
  t.after(stop);
  return { tally, stop };
}

import { setTimeout as sleep } from "node:timers/promises";
import { startLoad } from "../../test/support/load.js";
import { PLUGINS } from "../../test/support/plugins.js";
import { freePort } from "../../test/support/project.js";
import { docker, until } from "../../test/support/run.js";
import { atMost, figure, medians, section, table, targets } from "../figures.js";
import { NGINX_CONF, ROUTERS } from "../routers.js";
import { COMPOSE, cleanUp, EXPOSE, OURS, scope, serves, site } from "../site.js";
import { asStack, CAN_SWARM, joinSwarm, stackDeploy } from "../stack.js";

/** Seconds between health checks. The update section has both for three replicas. */
const INTERVALS = { port: [1, 5], Traefik: [1], nginx: [1] };
/** The load goes on after the command, since a proxy learns of a change late. */
const TAIL_MS = 1000;
const TIMEOUT_MS = 5000;
const WITH_GATEWAY = "`docker orchestrate deploy`, with the gateway";

/** How each tool first starts the project, and then updates it. `cannot` says why it does not take part. */
const TOOLS = {
  [WITH_GATEWAY]: { first: () => [EXPOSE, OURS], update: () => OURS, gateway: true },
  "`docker compose up --wait`": { first: () => [COMPOSE], update: () => COMPOSE },
  "`docker stack deploy`": {
    first: (p) => [stackDeploy(p)],
    update: stackDeploy,
    swarm: true,
    cannot: () => !CAN_SWARM && "run only on a throwaway engine",
  },
  "`docker rollout`": {
    first: () => [COMPOSE],
    update: () => "rollout web",
    cannot: (router) => (PLUGINS.rollout ? router === "port" && "cannot: the port is in use" : "not installed"),
  },
};

async function updates(router, tool, repeats) {
  const port = await freePort();
  const services = tool.swarm ? asStack(ROUTERS[router](port, "swarm")) : ROUTERS[router](port);
  const p = site({ services }, { "nginx.conf": NGINX_CONF });
  if (tool.swarm) await joinSwarm(p);
  let variables = { RELEASE: "v1", ORDER: tool.gateway ? "start-first" : "stop-first" };
  for (const command of tool.first(p)) await p.timed(command, variables);

  const update = async (INTERVAL) => {
    // The last run may have left nginx with addresses that are gone.
    if (router === "nginx") {
      const proxy = () => docker("ps", "-q", `--filter=name=${p.name}.proxy`);
      await until(async () => docker("exec", await proxy(), "sh", "-c", "nginx -s reload && echo done"));
    }
    await serves(port, variables.RELEASE);
    const replicas = async () => (await docker("ps", "-q", `--filter=name=${p.name}.web.[0-9]`)).split("\n");
    const old = await replicas();
    variables = p.next({ ORDER: variables.ORDER, INTERVAL });
    const load = startLoad(port, { timeoutMs: TIMEOUT_MS });
    scope.after(() => load.stop());
    const { seconds } = await p.timed(tool.update(p), variables);
    // Swarm stops the old ones after its command has returned.
    await until(async () => !(await replicas()).some((id) => old.includes(id)), "the old replicas to stop");
    await sleep(TAIL_MS);
    const { sent, failed, slowestMs, errors } = await load.stop();
    if (failed > 0) console.error(`  failures: ${JSON.stringify(errors)}`);
    return { sent, failed, slowestMs, seconds };
  };
  return medians(repeats, Object.fromEntries(INTERVALS[router].map((seconds) => [seconds, () => update(seconds)])));
}

export async function measure(repeats) {
  const rows = [];
  let lost = 0;
  for (const [router, intervals] of Object.entries(INTERVALS)) {
    const results = [];
    for (const [name, tool] of Object.entries(TOOLS)) {
      console.error(`${router}: ${name}`);
      results.push([name, tool.cannot?.(router) || (await updates(router, tool, repeats))]);
      await cleanUp();
    }
    for (const interval of intervals) {
      for (const [name, result] of results) {
        const start = [
          router === "port" ? "published port, 1 replica" : `${router}, 3 replicas`,
          `${interval} s`,
          name,
        ];
        if (typeof result === "string") {
          rows.push([...start, result, "", ""]);
          continue;
        }
        const { sent, failed, slowestMs, seconds, runs } = result[interval];
        if (name === WITH_GATEWAY) for (const run of runs) lost += run.failed;
        rows.push([...start, `${figure(failed)} of ${figure(sent)}`, figure(slowestMs), figure(seconds, 1)]);
      }
    }
  }
  return section(
    "Requests during an update",
    table(["Router", "Health interval", "Tool", "Failed requests", "Slowest request (ms)", "Seconds"], rows),
    targets([atMost("Our failed requests, in all runs together", lost, 0, 0)]),
  );
}

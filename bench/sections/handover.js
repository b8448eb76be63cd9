import { setTimeout as sleep } from "node:timers/promises";
import { send } from "../../test/support/load.js";
import { freePort } from "../../test/support/project.js";
import { atMost, medians, section, targets } from "../figures.js";
import { ROUTERS } from "../routers.js";
import { COMPOSE, cleanUp, EXPOSE, OURS, serves, site } from "../site.js";

/** The longest time between two answers, to a client that asks again 5 ms after each try. */
async function gap() {
  const port = await freePort();
  const p = site({ services: ROUTERS.port(port) });
  for (const command of [COMPOSE, EXPOSE]) await p.timed(command);
  await serves(port, "v1");
  let [last, longest, over] = [performance.now(), 0, false];
  const watch = async () => {
    for (; !over; await sleep(5)) {
      if ((await send(port, { path: "/health", timeoutMs: 5000 })).error) continue;
      [last, longest] = [performance.now(), Math.max(longest, performance.now() - last)];
    }
  };
  const deploy = async () => {
    await p.timed(OURS, p.next());
    await serves(port, "v2");
  };
  await Promise.all([
    watch(),
    deploy().finally(() => {
      over = true;
    }),
  ]);
  const seconds = Math.max(longest, performance.now() - last) / 1000;
  await cleanUp();
  return { seconds };
}

export async function measure(repeats) {
  const { seconds } = (await medians(repeats, { gap })).gap;
  return section(
    "The one gap, when the first deploy after `expose` hands the port over",
    targets([atMost("Seconds with no answer, for an app that exits at once", seconds, 1)]),
  );
}

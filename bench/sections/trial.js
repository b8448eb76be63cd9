import { startLoad } from "../../test/support/load.js";
import { freePort } from "../../test/support/project.js";
import { atMost, figure, medians, section, table, targets } from "../figures.js";
import { EXPOSE, OURS, scope, serves, site, web } from "../site.js";

export async function measure(repeats) {
  const [rows, checks] = [[], []];
  for (const [replicas, WORK_MS] of [
    [1, 0],
    [3, 0],
    [3, 50],
  ]) {
    const port = await freePort();
    const service = web(replicas, { ports: [`127.0.0.1:${port}:8080`] });
    const p = site({ services: { web: { ...service, environment: { ...service.environment, WORK_MS } } } });
    await p.timed(EXPOSE);
    await p.timed(OURS);
    await serves(port, "v1");
    const load = startLoad(port);
    scope.after(() => load.stop());
    const began = Date.now();
    const { without, tried } = await medians(repeats, {
      without: () => p.timed(`${OURS} --no-trial`, p.next()),
      tried: () => p.timed(OURS, p.next()),
    });
    const { sent, failed } = await load.stop();
    const name = `${replicas}, ${WORK_MS} ms a request`;
    rows.push([
      name,
      figure((1000 * sent) / (Date.now() - began)),
      figure(without.seconds, 2),
      figure(tried.seconds, 2),
      figure(failed),
    ]);
    checks.push(atMost(`Seconds added: ${name}`, tried.seconds - without.seconds, 0.5));
  }
  return section(
    "Seconds for a good update under load",
    table(["Replicas", "Requests a second", "`--no-trial`", "With the trial", "Failed requests"], rows),
    targets(checks),
  );
}

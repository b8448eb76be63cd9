import { freePort } from "../../test/support/project.js";
import { atMost, figure, medians, section, table, targets } from "../figures.js";
import { floor } from "../floor.js";
import { COMPOSE, EXPOSE, OURS, site, web } from "../site.js";

export async function measure(repeats) {
  const [bare, plain, theirs] = [0, 1, 2].map(() => site({ services: { web: web(3) } }));
  const gated = site({ services: { web: web(3, { ports: [`127.0.0.1:${await freePort()}:8080`] }) } });
  await gated.timed(EXPOSE);
  await Promise.all([bare.timed(COMPOSE), theirs.timed(COMPOSE), plain.timed(OURS), gated.timed(OURS)]);

  const [rows, checks] = [[], []];
  for (const INTERVAL of [1, 5]) {
    const results = await medians(repeats, {
      least: () => floor(bare, bare.next()),
      ours: () => plain.timed(OURS, plain.next({ INTERVAL })),
      gateway: () => gated.timed(OURS, gated.next({ INTERVAL })),
      compose: () => theirs.timed(COMPOSE, theirs.next({ INTERVAL })),
    });
    const [least, ours, gateway, compose] = Object.values(results).map(({ seconds }) => seconds);
    rows.push([`${INTERVAL} s`, ...[least, ours, gateway, compose].map((seconds) => figure(seconds, 2))]);
    for (const [name, seconds] of Object.entries({ Ours: ours, "With the gateway": gateway })) {
      checks.push(atMost(`${name} ÷ the floor, ${INTERVAL} s interval`, seconds / least, 1.3));
      // This target is set for the 5 s interval.
      if (INTERVAL === 5) checks.push(atMost(`${name} ÷ Compose, 5 s interval`, seconds / compose, 0.6));
    }
  }
  return section(
    "Seconds for an update of 3 replicas",
    table(["Health interval", "The floor", "Ours", "Ours, with the gateway", "`docker compose up --wait`"], rows),
    targets(checks),
  );
}

import { atMost, figure, medians, section, table, targets } from "../figures.js";
import { COMPOSE, OURS, site, sleeper } from "../site.js";

/** `--wait` adds half a second of polling, which would flatter us. */
const PLAIN_COMPOSE = "compose up -d";

export async function measure(repeats) {
  const p = site();
  const results = [];
  for (const [count, deploy] of [[1], [30], [30, { update_config: { delay: "0s" } }], [300]]) {
    const services = Object.fromEntries(Array.from({ length: count }, (_, n) => [`s${n}`, sleeper(deploy)]));
    p.write("compose.yaml", { services });
    for (const command of [PLAIN_COMPOSE, OURS]) await p.timed(command);
    const before = (await p.ids()).join();
    const runs = { ours: OURS, compose: PLAIN_COMPOSE, waiting: COMPOSE };
    const takes = Object.entries(runs).map(([name, command]) => [name, () => p.timed(command)]);
    const size = deploy ? `${count} with \`update_config\`` : count;
    results.push({ size, ...(await medians(repeats, Object.fromEntries(takes))) });
    if ((await p.ids()).join() !== before) throw new Error("A deploy with nothing to do replaced a container.");
  }
  const [, some, , many] = results.map(({ ours }) => ours);
  return section(
    "A deploy with nothing to do",
    table(
      [
        "Services",
        "`docker orchestrate deploy` (s)",
        "Its peak memory (MB)",
        "`compose up -d` (s)",
        "With `--wait` (s)",
      ],
      results.map(({ size, ours, compose, waiting }) => [
        size,
        figure(ours.seconds, 2),
        figure(ours.megabytes),
        figure(compose.seconds, 2),
        figure(waiting.seconds, 2),
      ]),
    ),
    targets([
      ...results.map(({ size, ours, compose }) =>
        atMost(`Ours ÷ \`compose up -d\`, at ${size}`, ours.seconds / compose.seconds, 3),
      ),
      atMost("Time at 300 ÷ time at 30", many.seconds / some.seconds, 10, 1),
      atMost("Memory at 300 ÷ memory at 30", many.megabytes / some.megabytes, 10, 1),
      atMost("Peak memory at 300 (MB)", many.megabytes, 150, 0),
    ]),
  );
}

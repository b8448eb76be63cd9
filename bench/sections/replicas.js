import { atMost, figure, medians, section, table, targets } from "../figures.js";
import { cleanUp, OURS, site, sleeper } from "../site.js";

export async function measure(repeats) {
  const results = [];
  for (const replicas of [10, 100]) {
    const update_config = { parallelism: 10, delay: "0s", monitor: "100ms" };
    const p = site({ services: { web: sleeper({ replicas, update_config }) } });
    await p.timed(OURS);
    const { rollout } = await medians(repeats, { rollout: () => p.timed(OURS, p.next()) });
    results.push({ replicas, ...rollout });
    await cleanUp();
  }
  const [few, many] = results;
  return section(
    "A rollout of many replicas, ten at a time",
    table(
      ["Replicas", "Seconds", "Peak memory (MB)"],
      results.map(({ replicas, seconds, megabytes }) => [replicas, figure(seconds, 1), figure(megabytes)]),
    ),
    targets([
      atMost("Time at 100 ÷ time at 10", many.seconds / few.seconds, 10, 1),
      atMost("Memory at 100 ÷ memory at 10", many.megabytes / few.megabytes, 10, 1),
      atMost("Peak memory at 100 (MB)", many.megabytes, 150, 0),
    ]),
  );
}

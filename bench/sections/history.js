import { atMost, medians, section, targets } from "../figures.js";
import { OURS, site, sleeper } from "../site.js";

const SERVICES = 100;
const REVISIONS = 10;

export async function measure(repeats) {
  // A service with no replica still gets a whole revision, and spares the engine a thousand starts.
  const services = Array.from({ length: SERVICES }, (_, n) => [`s${n}`, sleeper({ replicas: 0 })]);
  const p = site({ services: Object.fromEntries(services) });
  for (let n = 0; n < REVISIONS; n++) await p.timed(OURS, p.next());
  const { revisions } = await p.json("rollout history s0 --format json");
  if (revisions.length !== REVISIONS) throw new Error(`History has ${revisions.length} revisions, not ${REVISIONS}.`);
  const { history } = await medians(repeats, { history: () => p.timed("orchestrate rollout history s0") });
  return section(
    `\`rollout history\` in a project of ${SERVICES} services with ${REVISIONS} revisions each`,
    targets([atMost("Seconds", history.seconds, 1), atMost("Peak memory (MB)", history.megabytes, 150, 0)]),
  );
}

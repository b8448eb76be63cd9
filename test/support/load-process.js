// Load as a process, for a port in another network namespace. usage: load-process.js PORT [TIMEOUT_MS [METHOD]]
// It prints each answer when it first comes, and the tally on SIGTERM.
import { startLoad } from "./load.js";

const load = startLoad(Number(process.argv[2]), {
  clients: 4,
  pauseMs: 20,
  only: process.argv[4],
  timeoutMs: Number(process.argv[3] ?? 120_000),
});
const seen = new Set();
const watch = setInterval(() => {
  for (const answer of Object.keys(load.tally.answers)) {
    if (!seen.has(answer)) console.log(`answer ${answer}`);
    seen.add(answer);
  }
}, 20);
process.on("SIGTERM", async () => {
  clearInterval(watch);
  console.log(JSON.stringify(await load.stop()));
});

// Counts the words of new notes. An old and a new worker can run side by side: each skips what the other has locked.
import { setTimeout as sleep } from "node:timers/promises";
import { query } from "./database.js";

process.on("SIGTERM", () => process.exit(0));

for (;;) {
  const { rowCount } = await query(`
    UPDATE notes SET words = (SELECT count(*) FROM regexp_matches(body, '\\S+', 'g'))
    WHERE id IN (SELECT id FROM notes WHERE words IS NULL LIMIT 500 FOR UPDATE SKIP LOCKED)`);
  if (rowCount < 500) await sleep(500);
}

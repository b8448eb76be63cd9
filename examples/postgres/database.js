import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const PATIENCE_MS = 60_000;

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, connectionTimeoutMillis: 15_000 });
pool.on("error", (error) => console.error(`An idle connection broke: ${error.message}`));

/** Class 57 is a server that is stopping or starting. */
const unreachable = (error) => !(error instanceof pg.DatabaseError) || error.code.startsWith("57");

/** Waits for a database that is being restarted. The statement must be safe to run twice. */
export async function query(statement, values) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await pool.query(statement, values);
    } catch (error) {
      if (!unreachable(error) || Date.now() > deadline) throw error;
      await sleep(200);
    }
  }
}

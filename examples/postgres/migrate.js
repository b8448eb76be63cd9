// Applies the migrations that are new, in one transaction: a failure leaves the schema as it was.
import { readdirSync, readFileSync } from "node:fs";
import { pool } from "./database.js";

const client = await pool.connect();
try {
  await client.query("BEGIN");
  await client.query("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)");
  for (const name of readdirSync("migrations").sort()) {
    const { rowCount } = await client.query("INSERT INTO migrations VALUES ($1) ON CONFLICT DO NOTHING", [name]);
    if (rowCount === 0) continue;
    console.log(`applying ${name}`);
    await client.query(readFileSync(`migrations/${name}`, "utf8"));
  }
  await client.query("COMMIT");
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  client.release();
  await pool.end();
}

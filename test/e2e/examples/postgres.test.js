import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync } from "node:fs";
import { it } from "node:test";
import { moreRequests } from "../../support/gateway.js";
import { send, startLoad } from "../../support/load.js";
import { APP, freePort, HAPROXY, POSTGRES, project, ROOT } from "../../support/project.js";
import { docker, expectStatus, run, until } from "../../support/run.js";

const manifestIn = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));

/** What `npm install` would fetch, from this checkout: the lab's engine has no network. */
function copyDependencies(from, to) {
  for (const name of Object.keys(manifestIn(from).dependencies ?? {})) {
    cpSync(`${ROOT}/node_modules/${name}`, `${to}/node_modules/${name}`, { recursive: true });
    copyDependencies(`${ROOT}/node_modules/${name}`, to);
  }
}

it("examples/postgres loses no acknowledged row", async (t) => {
  expectStatus(await run(`${ROOT}/lab/images`, ["postgres"]), 0);
  const port = await freePort();
  const env = { NODE_IMAGE: APP, POSTGRES_IMAGE: POSTGRES, DB_PASSWORD: "s3cret", PORT: port };
  const p = project(t, undefined, { env });
  cpSync(`${ROOT}/examples/postgres`, p.dir, { recursive: true });
  copyDependencies(p.dir, p.dir);
  const sql = async (statement) => docker("exec", ...(await p.ids("db")), "psql", "-Upostgres", "-Atc", statement);
  const release = (version) => p.write("package.json", JSON.stringify({ ...manifestIn(p.dir), version }));
  const serving = async () => (await send(port)).body;
  const columns = () => sql("SELECT count(*) FROM information_schema.columns WHERE table_name = 'notes'");
  const runningIds = async () => (await p.running()).map(({ Id }) => Id);

  await p.ok(`expose web --http --image ${HAPROXY}`);
  await p.ok("deploy");
  const load = startLoad(port, { clients: 6, pauseMs: 20, timeoutMs: 120_000 });
  t.after(() => load.stop());
  const step = async (title, body) => {
    await t.test(title, async () => {
      await body();
      await moreRequests(load, 24);
      assert.deepEqual(load.tally.errors, {});
    });
  };

  await step("an update with a migration leaves the database running", async () => {
    const database = await p.ids("db");
    release("2.0.0");
    p.write("migrations/002-time.sql", "ALTER TABLE notes ADD written timestamptz DEFAULT now();");
    assert.match((await p.ok("deploy --build")).stdout, /applying 002-time.sql/);
    assert.deepEqual([await serving(), await columns(), await p.ids("db")], ["2.0.0", "4", database]);
  });

  await step("a failed migration changes no container and no table", async () => {
    const before = await runningIds();
    release("3.0.0");
    p.write("migrations/003-bad.sql", "DELETE FROM notes; ALTER TABLE notes ADD author text REFERENCES authors;");
    assert.match((await p.exits(1, "deploy --build")).output, /relation "authors" does not exist/);
    assert.deepEqual([await serving(), await columns(), await runningIds()], ["2.0.0", "4", before]);
    rmSync(`${p.dir}/migrations/003-bad.sql`);
  });

  await step("an undo of the app runs the first release on the newer schema", async () => {
    await p.ok("rollout undo web");
    assert.deepEqual([await serving(), await columns()], ["1.0.0", "4"]);
  });

  // Whether requests fail here depends on how long the app retries, and so on the machine's speed.
  await t.test("a change of the database's configuration, and its undo, never run two servers", async () => {
    const events = p.watch();
    await p.ok("deploy db", { MAX_CONNECTIONS: "150" });
    assert.equal(await sql("SHOW max_connections"), "150");
    await p.ok("rollout undo");
    assert.equal(await sql("SHOW max_connections"), "100");
    await moreRequests(load, 24);
    const database = (await events()).filter((event) => event.includes(" db "));
    assert.deepEqual(database, ["die db -", "start db -", "die db -", "start db -"]);
  });

  const acknowledged = Object.keys((await load.stop()).answers).filter((body) => !/^\d\.0\.0$/.test(body));
  assert.ok(acknowledged.length > 0);
  assert.deepEqual((await sql("SELECT id FROM notes")).split("\n").sort(), acknowledged.sort());
  await until(async () => (await sql("SELECT count(*) FROM notes WHERE words IS NULL")) === "0", "the worker");
  t.diagnostic(
    `${acknowledged.length} rows acknowledged and found, of ${load.tally.sent} requests; ${load.tally.failed} failed`,
  );
});

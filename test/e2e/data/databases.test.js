import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { before, describe, it } from "node:test";
import { deployment, object } from "../../support/manifests.js";
import { namespace, sleeper } from "../../support/namespace.js";
import { BROKEN, HANGING, idle, POSTGRES, project, ROOT, V2 } from "../../support/project.js";
import { expectStatus, run, until } from "../../support/run.js";

const PGDATA = "/var/lib/postgresql/data";
const postgres = (more) => ({
  image: POSTGRES,
  environment: { POSTGRES_PASSWORD: "s3cret" },
  healthcheck: { test: ["CMD", "pg_isready", "-h127.0.0.1"], interval: "500ms", retries: 200 },
  ...more,
});
const sql = (p, statement) => p.sh("db", `psql -Upostgres -Atc "${statement}"`);
const onVolume = (services) => ({ services, volumes: { data: null } });

before(async () => expectStatus(await run(`${ROOT}/lab/images`, ["postgres"]), 0));

describe("a second writer", { concurrency: 2 }, () => {
  it("of a database is refused, however it is asked for, and even with --yes", async (t) => {
    const db = postgres({ volumes: [`data:${PGDATA}`] });
    const p = project(t, onVolume({ db }), {
      files: {
        "two.yaml": onVolume({ db: { ...db, deploy: { replicas: 2 } } }),
        "profile.yaml": onVolume({ db, copy: { ...db, profiles: ["copy"] } }),
      },
    });
    const other = project(t, { services: { db }, volumes: { data: { external: true, name: `${p.name}_data` } } });
    await p.compose("up -d --wait");
    const before = await p.ids();
    for (const command of ["scale db=2", "deploy db --replicas 2", "deploy -f two.yaml", "deploy -f profile.yaml copy"])
      assert.match((await p.exits(2, `${command} --yes`)).stderr, /corrupt it\. Nothing was changed/);
    assert.match((await other.exits(2, "deploy --yes")).stderr, new RegExp(`beside ${p.name}-db-1 of project`));
    assert.deepEqual([await p.ids(), await other.ids()], [before, []]);
  });

  it("of a database is refused on the same folder under another name", async (t) => {
    // It never gets to write, so the folder stays the test's to remove.
    const db = postgres({
      volumes: [`./pg:${PGDATA}`],
      entrypoint: ["sh", "-c", "sleep 1000; exec postgres"],
      healthcheck: { test: ["CMD", "true"], interval: "300ms" },
      stop_grace_period: "0s",
    });
    const p = project(t, { services: { db } }, { files: { "pg/.keep": "" } });
    symlinkSync("pg", `${p.dir}/link`);
    await p.ok("deploy");
    const driver_opts = { type: "none", o: "bind", device: `${p.dir}/pg` };
    for (const model of [
      { services: { db: postgres({ volumes: [`${p.dir}/link:${PGDATA}`] }) } },
      { services: { db: postgres({ volumes: [`data:${PGDATA}`] }) }, volumes: { data: { driver_opts } } },
    ])
      assert.match((await project(t, model).exits(2, "deploy --yes")).stderr, /second database/);
  });

  it("of files that may be shared is asked about, once", async (t) => {
    const p = project(t, onVolume({ web: idle({ volumes: ["data:/uploads"] }) }));
    await p.ok("deploy");
    assert.match((await p.exits(2, "scale web=2")).stderr, /to itself.*--yes/s);
    for (const command of ["scale web=2 --yes", "scale web=1", "scale web=2"]) await p.ok(command);
    assert.equal((await p.running()).length, 2);
  });

  it("of a claim is refused for a database, and allowed if the claim is ReadWriteMany", async (t) => {
    const k = namespace(t);
    const claim = (name, mode) => object("PersistentVolumeClaim", name, { spec: { accessModes: [mode] } });
    const mounting = (name, mountPath) =>
      deployment(name, sleeper({ volumeMounts: [{ name, mountPath }] }), {
        pod: { volumes: [{ name, persistentVolumeClaim: { claimName: name } }] },
      });
    await k.apply(
      claim("db", "ReadWriteOnce"),
      claim("web", "ReadWriteMany"),
      mounting("db", PGDATA),
      mounting("web", "/uploads"),
    );
    assert.match((await k.exits(2, "scale deployment/db --replicas 2")).stderr, /two databases/);
    await k.exits(0, "scale deployment/web --replicas 2");
    assert.equal((await k.pods()).length, 3);
  });

  it("is no risk where two services of one image share the volume already", async (t) => {
    const service = idle({ volumes: ["data:/uploads"] });
    const p = project(t, onVolume({ web: service, worker: service }));
    await p.ok("deploy");
    const events = p.watch();
    await p.ok("deploy web", V2);
    assert.deepEqual(await events(), ["start web v2", "die web v1"]);
    assert.match((await p.ok("describe deployment web")).stdout, /start-first/);
  });
});

describe("a database whose update is killed", { concurrency: 2 }, () => {
  for (const [title, more, others] of [
    ["on the project's network", {}],
    ["on the host's network", { network_mode: "host" }],
    [
      "on another container's network",
      { network_mode: "service:vpn" },
      { vpn: idle({ environment: { VERSION: "-", BROKEN: "" }, labels: {} }) },
    ],
  ]) {
    it(`${title}: Compose cannot start the old one beside the new`, async (t) => {
      const p = project(t, onVolume({ db: idle({ restart: "always", volumes: ["data:/data"], ...more }), ...others }));
      await p.ok("deploy");
      await p.sh("db", "echo row > /data/table");
      const update = p.start("deploy", HANGING);
      await until(async () => (await p.versions("db")).includes("slow"));
      update.signal("SIGKILL");
      await update.done;
      for (const command of ["start", "restart"]) {
        await run("docker", ["compose", command], { cwd: p.dir });
        assert.ok(!(await p.versions("db")).includes("v1"), command);
      }
      await p.ok("rollout undo db");
      assert.deepEqual([await p.versions("db"), await p.sh("db", "cat /data/table")], [["v1"], "row"]);
      await p.exits(1, "deploy", BROKEN);
      await p.compose("restart db");
      assert.deepEqual([await p.names("db"), await p.versions("db")], [["db-1"], ["v1"]]);
    });
  }
});

describe("a database on its image's own volume", { concurrency: 2 }, () => {
  async function givenNamedVolume(t) {
    const p = project(t, { services: { db: postgres() } });
    await p.compose("up -d --wait");
    await sql(p, "CREATE TABLE notes AS SELECT 'row' AS words");
    const [{ Name: volume }] = (await p.running())[0].Mounts;
    p.write("compose.yaml", onVolume({ db: postgres({ volumes: [`data:${PGDATA}`] }) }));
    const { stderr } = await p.exits(2, "deploy");
    assert.ok(stderr.includes(`volume ${volume}`), stderr);
    return { p, stderr };
  }

  it("is asked about before it gets a named one, with commands that bring its rows along", async (t) => {
    const { p, stderr } = await givenNamedVolume(t);
    for (const [, args] of stderr.matchAll(/`docker compose (.*?)`/g)) await p.compose(args);
    await p.ok("deploy --yes");
    assert.equal((await p.running())[0].Mounts[0].Name, `${p.name}_data`);
    assert.equal(await sql(p, "SELECT words FROM notes"), "row");
  });

  it("gets its rows back from an undo", async (t) => {
    const { p } = await givenNamedVolume(t);
    await p.ok("deploy --yes");
    assert.equal(await sql(p, "SELECT to_regclass('notes')"), "");
    await p.ok("rollout undo");
    assert.equal(await sql(p, "SELECT words FROM notes"), "row");
  });
});

describe("a database that would start empty is asked about", { concurrency: 2 }, () => {
  it("when its image or its file names another PGDATA", async (t) => {
    const db = postgres({ volumes: [`data:${PGDATA}`] });
    const p = project(t, onVolume({ db }), { files: { Dockerfile: `FROM ${POSTGRES}\nENV PGDATA=${PGDATA}/18\n` } });
    await p.compose("up -d --wait");
    await p.docker("build", `--tag=${p.name}:next`, ".");
    const stating = (folder) => ({ environment: { ...db.environment, PGDATA: folder } });
    for (const change of [{ image: `${p.name}:next` }, stating(`${PGDATA}/pgdata`)]) {
      p.write("compose.yaml", onVolume({ db: { ...db, ...change } }));
      assert.match((await p.exits(2, "deploy")).stderr, /at its top\. It would now look for it under/);
    }
    p.write("compose.yaml", onVolume({ db: { ...db, ...stating(PGDATA) } }));
    await p.ok("deploy");
    p.write("compose.yaml", onVolume({ db: { ...db, ...stating(`${PGDATA}/pgdata`) } }));
    await p.ok("deploy --yes");
    assert.match((await p.exits(2, "rollout undo")).stderr, /under pgdata\. It would now look for it at its top/);
  });

  it("when its pod has no claim, unless an emptyDir says so", async (t) => {
    const k = namespace(t);
    const server = { image: POSTGRES, env: [{ name: "POSTGRES_PASSWORD", value: "s3cret" }] };
    await k.apply(
      deployment("db", server),
      deployment(
        "scratch",
        {
          image: POSTGRES,
          env: [...server.env, { name: "PGDATA", value: `${PGDATA}/own` }],
          volumeMounts: [{ name: "data", mountPath: PGDATA }],
        },
        { pod: { volumes: [{ name: "data", emptyDir: {} }] } },
      ),
    );
    assert.match((await k.exits(2, "rollout restart deployment/db")).stderr, /which a new pod does not get/);
    await k.exits(0, "rollout restart deployment/scratch");
  });
});

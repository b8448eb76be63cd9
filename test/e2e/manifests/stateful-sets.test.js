import assert from "node:assert/strict";
import { mkdirSync, readFileSync, statSync } from "node:fs";
import { describe, it } from "node:test";
import { callKiller } from "../../support/fault-proxy.js";
import {
  annotated,
  claimTemplate,
  deployment,
  env,
  headless,
  object,
  service,
  statefulSet,
  yaml,
} from "../../support/manifests.js";
import { namespace, sleeper } from "../../support/namespace.js";
import { POSTGRES, ROOT } from "../../support/project.js";
import { expectStatus, run } from "../../support/run.js";

const DATA = [{ name: "data", mountPath: "/data" }];
const member = (VERSION, rest) => sleeper({ env: env({ VERSION }), volumeMounts: DATA, ...rest });
const set = (container, spec) =>
  statefulSet("db", container, { volumeClaimTemplates: [claimTemplate("data")], ...spec });
const steps = (output) => output.match(/(starting|stopping) db-\d|db-\d is ready/g) ?? [];

describe("a StatefulSet", { concurrency: 2 }, () => {
  it("gives each pod a name and a claim for life, and takes them in turn", async (t) => {
    const k = namespace(t);
    const versions = async (count = 3) =>
      (await Promise.all(Array.from({ length: count }, (_, n) => k.sh(`db-${n}`, "echo $VERSION")))).join();
    const partition = (partition) => ({ replicas: 3, updateStrategy: { rollingUpdate: { partition } } });

    await t.test("starts them from the lowest", async () => {
      const output = await k.apply(headless("db"), set(member("v1"), { replicas: 3 }));
      assert.deepEqual(
        steps(output),
        [0, 1, 2].flatMap((n) => [`starting db-${n}`, `db-${n} is ready`]),
      );
      for (const n of [0, 1, 2]) await k.sh(`db-${n}`, "hostname >/data/owner");
      assert.deepEqual((await k.table("sts"))[1].slice(0, 2), ["db", "3/3"]);
      assert.deepEqual(
        (await k.table("pvc")).slice(1).map(([name]) => name),
        ["data-db-0", "data-db-1", "data-db-2"],
      );
      assert.match(await k.apply(headless("db"), set(member("v1"), { replicas: 3 })), /db: skip \(unchanged\)/);
    });

    await t.test("lets them find each other through the headless Service", async () => {
      const lookup = (name) =>
        k.sh("db-0", `node -e 'dns.resolve4("${name}", (_, all) => console.log(all.sort().join()))'`);
      const addresses = await Promise.all([0, 1, 2].map((n) => k.sh(`db-${n}`, "hostname -i")));
      assert.equal(await lookup("db-1.db"), addresses[1]);
      assert.equal(await lookup(`db-2.db.${k.p.name}.svc.cluster.local`), addresses[2]);
      assert.equal(await lookup("db"), addresses.sort().join());
      assert.equal(await k.sh("db-1", "hostname -f"), `db-1.db.${k.p.name}.svc.cluster.local`);
      assert.deepEqual((await k.table("svc"))[1].slice(0, 3), ["db", "ClusterIP", "None"]);
    });

    await t.test("updates from the highest down to the partition", async () => {
      const output = await k.apply(set(member("v2"), partition(1)));
      assert.deepEqual(
        steps(output),
        [2, 1].flatMap((n) => [`stopping db-${n}`, `starting db-${n}`, `db-${n} is ready`]),
      );
      assert.equal(await versions(), "v1,v2,v2");
      assert.match(await k.text("rollout status sts/db"), /is rolled out \(2 of 3 updated, 1 held back, 3 ready\)/);
      assert.doesNotMatch(await k.text("status"), /drift/);
    });

    await t.test("makes a pod below the partition anew at its old version", async () => {
      await k.p.docker("rm", "-f", (await k.p.running("db"))[0].Id);
      assert.deepEqual(steps(await k.apply(set(member("v2"), partition(1)))), ["starting db-0", "db-0 is ready"]);
      assert.equal(await versions(), "v1,v2,v2");
      await k.apply(set(member("v2"), partition(0)));
      assert.equal(await versions(), "v2,v2,v2");
    });

    await t.test("stops at the first pod that fails, and puts that one back", async () => {
      const broken = set(member("bad", { readinessProbe: { exec: { command: ["false"] } } }), { replicas: 3 });
      const { output } = await k.applying(1, annotated(broken, { "docker-orchestrate/progress-deadline": "1s" }));
      assert.deepEqual([...new Set(steps(output))], ["stopping db-2", "starting db-2"]);
      assert.deepEqual(steps(await k.apply(set(member("v2")))), []);
      assert.equal(await versions(), "v2,v2,v2");
    });

    await t.test("scales down from the highest, and gives a pod that comes back its data", async () => {
      assert.deepEqual(steps(await k.text("scale db --replicas 1")), ["stopping db-2", "stopping db-1"]);
      await k.text("scale db --replicas 4");
      for (const n of [0, 1, 2]) assert.equal(await k.sh(`db-${n}`, "cat /data/owner"), `db-${n}`);
      assert.equal((await k.table("pvc")).length, 5);
    });

    await t.test("refuses to move its pods to other claims", async () => {
      const renamed = set(member("v2", { volumeMounts: [] }), { volumeClaimTemplates: [claimTemplate("other")] });
      assert.match(
        (await k.applying(2, renamed)).stderr,
        /volumeClaimTemplates cannot change its names, which are data/,
      );
    });
  });

  it("asks before it stops a pod while another is down", async (t) => {
    const k = namespace(t);
    const readinessProbe = {
      exec: { command: ["test", "!", "-e", "/data/sick"] },
      periodSeconds: 1,
      failureThreshold: 1,
      timeoutSeconds: 10,
    };
    const files = (version) =>
      set(member(version, { readinessProbe }), { replicas: 2, updateStrategy: { rollingUpdate: { partition: 1 } } });
    await k.apply(files("v1"));
    await k.sh("db-0", "touch /data/sick");
    await k.text("wait --for=condition=Ready=false pod/db-0");
    assert.match((await k.applying(2, files("v2"))).stderr, /Pod db-0 is not ready, and db-1 would be down too/);
  });

  it("misses a container that was removed, and asks before it drops a database that has no claim", async (t) => {
    const k = namespace(t);
    await k.p.image("db", "VOLUME /data/db");
    const files = statefulSet("db", [sleeper({ image: `${k.p.name}:db` }), sleeper({ name: "second" })]);
    await k.apply(files);
    assert.match((await k.exits(2, "delete pod db-0")).stderr, /keeps its database in volume/);
    await k.p.docker("rm", "-f", (await k.p.running()).find(({ Name }) => Name.endsWith("-second")).Id);
    assert.deepEqual((await k.table("sts"))[1].slice(0, 2), ["db", "0/1"]);
    assert.match((await k.applying(2, files)).stderr, /keeps its database in volume/);
    await k.exits(0, "apply -f - --yes", {}, { input: yaml(files) });
    assert.deepEqual((await k.table("pods"))[1].slice(0, 2), ["db-0", "2/2"]);
  });

  it("keeps the rows of PostgreSQL through an update, an undo, and a delete and re-apply", async (t) => {
    expectStatus(await run(`${ROOT}/lab/images`, ["postgres"]), 0);
    const k = namespace(t);
    const postgres = (variables) => ({
      image: POSTGRES,
      env: env({ POSTGRES_PASSWORD: "a-password", PGDATA: "/var/lib/postgresql/data/pgdata", ...variables }),
      volumeMounts: [{ name: "data", mountPath: "/var/lib/postgresql/data" }],
      readinessProbe: { exec: { command: ["pg_isready", "-h", "127.0.0.1"] }, timeoutSeconds: 10 },
    });
    const files = (variables) => [
      headless("db"),
      service("sql", { app: "db" }, [{ port: 5432 }]),
      set(postgres(variables)),
    ];
    const sql = (query) => k.sh("db-0", `PGPASSWORD=a-password psql -h sql -U postgres -Atc "${query}"`);
    await k.apply(...files());
    await sql("create table rows (n int); insert into rows values (1)");
    await k.apply(...files({ TZ: "UTC" }));
    await sql("insert into rows values (2)");
    await k.text("rollout undo db");
    assert.equal(await k.sh("db-0", "echo ${TZ:-unset}"), "unset");
    await sql("insert into rows values (3)");

    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data-db-0" } }];
    const second = await k.applying(2, deployment("second", postgres(), { pod: { volumes } }));
    assert.match(second.stderr, /would be a second database on volume \w+_data-db-0/);
    const moved = await k.applying(2, ...files({ PGDATA: "/var/lib/postgresql/data/elsewhere" }));
    assert.match(moved.stderr, /would now look for it under elsewhere/);

    await k.text(["patch", "sts", "db", "-p", '{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}']);
    const staged = await k.exits(2, "set env sts/db PGDATA=/var/lib/postgresql/data/later");
    assert.match(staged.stderr, /would now look for it under later/);

    await k.exits(0, "delete -f -", {}, { input: yaml(...files()) });
    assert.deepEqual(await k.p.containers(), []);
    await k.apply(...files());
    assert.equal(await sql("select string_agg(n::text, ',' order by n) from rows"), "1,2,3");
  });

  it("never has two pods on one claim, wherever an update is killed and whatever is started by hand", async (t) => {
    const k = namespace(t);
    const killAt = await callKiller(t, k.p, false);
    const write = (version) => k.p.write("db.yaml", yaml(set(member(version))));
    const apply = ["-n", k.p.name, "apply", "-f", "db.yaml"];
    write("v0");
    await k.p.ok(apply);
    await k.sh("db-0", "echo row >/data/table");
    let count = 1;
    for (; ; count++) {
      write(`v${count}`);
      if (!(await killAt(count, apply))) break;
      for (const id of await k.p.ids()) await run("docker", ["start", id]);
      assert.ok((await k.p.running()).length <= 1, `two pods run after a kill at call ${count}`);
      await k.p.ok(apply);
      assert.equal((await k.p.containers()).length, 1);
      assert.equal(await k.sh("db-0", "echo $VERSION $(cat /data/table)"), `v${count} row`);
    }
    assert.ok(count > 10, `only ${count} calls were seen`);
  });

  it("binds its claims to PersistentVolumes, whose folders it leaves as they are", async (t) => {
    const [k, other] = [namespace(t), namespace(t)];
    const storageClassName = k.p.name;
    const volume = (name, source) =>
      object("PersistentVolume", `${k.p.name}-${name}`, {
        spec: { storageClassName, accessModes: ["ReadWriteOnce"], capacity: { storage: "1Gi" }, ...source },
      });
    const bound = (replicas) =>
      set(member("v1"), { replicas, volumeClaimTemplates: [claimTemplate("data", { storageClassName })] });
    const volumes = [
      volume("a", { local: { path: `${k.p.dir}/a` } }),
      volume("b", { hostPath: { path: `${k.p.dir}/b` } }),
    ];
    assert.match(
      (await k.applying(2, ...volumes, bound(2))).stderr,
      /The folder \S+\/a of PersistentVolume \S+ does not exist/,
    );
    mkdirSync(`${k.p.dir}/a`, { mode: 0o700 });
    k.p.write("a/table", "row");
    assert.match(await k.apply(...volumes, bound(2)), /create volume \w+_data-db-1: it stands for \S+\/b/);
    assert.equal(await k.sh("db-0", "cat /data/table"), "row");
    await k.sh("db-1", "echo new >/data/table");
    assert.equal(readFileSync(`${k.p.dir}/b/table`, "utf8"), "new\n");
    assert.equal(statSync(`${k.p.dir}/a`).mode & 0o777, 0o700);
    assert.deepEqual((await k.table("pv"))[1].slice(1, 3), ["Bound", `${k.p.name}/data-db-0`]);
    assert.match((await k.applying(2, bound(3))).stderr, /No free PersistentVolume fits claim data-db-2/);

    const claim = object("PersistentVolumeClaim", "data", { spec: { volumeName: `${k.p.name}-a` } });
    const pod = { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] };
    const { stderr } = await other.applying(2, claim, deployment("reader", member("v1"), { pod }));
    assert.match(stderr, /reader would write to \w+_data while \S+db-0\S* of project \w+ still does/);
  });
});

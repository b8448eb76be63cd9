import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { describe, it } from "node:test";
import { brotliDecompressSync } from "node:zlib";
import { parse } from "yaml";
import { APP, BROKEN, idle, job, project, ROOT, V2, V3 } from "../support/project.js";

const outcomes = async (p, service = "web") =>
  (await p.json(`rollout history ${service} --format json`)).revisions.map((r) => `${r.revision} ${r.outcome}`);
/** Runs a command in a folder that has none of the project's files. */
const withoutFiles = (p, command, status = 0, variables = {}) =>
  p.exits(status, `${command} -p ${p.name}`, variables, { cwd: tmpdir() });
const storeHistory = (p, data) => {
  const labels = Object.entries({ project: p.name, kind: "history", generation: 1, data }).map(
    ([key, value]) => `--label=docker-orchestrate.${key}=${value}`,
  );
  return p.docker("network", "create", "--config-only", ...labels, `orchestrate.${p.name}.history.1`);
};

describe("history", { concurrency: 3 }, () => {
  it("follows the Kubernetes tutorial, step by step, on a Compose file", async (t) => {
    const model = (tag, more) => ({ services: { kuard: idle({ image: `\${PROJECT}:${tag}`, replicas: 2, ...more }) } });
    const p = project(t, model(1));
    const images = [await p.image("1", "ENV N=1"), await p.image("2", "ENV N=2")];
    const sets = async () =>
      (await p.json("get rs -o json")).items.map(({ desired, current, ready }) => `${desired} ${current} ${ready}`);
    await p.ok("deploy");
    assert.match((await p.ok("get deployment")).stdout, /^NAME +READY +UP-TO-DATE +AVAILABLE +AGE\nkuard +2\/2 +2 +2 /);
    assert.match((await p.ok("get po -o wide")).stdout, /kuard-2 +1\/1 +Running +0 .* \d+\.\d+\.\d+\.\d+/);

    await p.ok("edit deployment kuard", { EDITOR: `sed -i s/${p.name}:1/${p.name}:2/` });
    assert.match((await p.ok(`describe pod ${p.name}-kuard-1`)).stdout, new RegExp(`Image: +${p.name}:2`));
    const [old, next] = parse((await p.ok("get replicasets -o yaml")).stdout).items.map(({ name }) => name);
    const events = (await p.ok("describe deployment/kuard")).stdout.match(/scaled .*/g);
    assert.deepEqual(events.slice(1), [
      `scaled up ${next} to 1`,
      `scaled down ${old} to 1`,
      `scaled up ${next} to 2`,
      `scaled down ${old} to 0`,
    ]);
    assert.deepEqual(await sets(), ["0 0 0", "2 2 2"]);

    await p.ok("rollout undo deployment kuard");
    assert.deepEqual(await sets(), ["2 2 2", "0 0 0"]);
    assert.equal((await p.running())[0].Image, images[0]);
    assert.match(
      (await p.ok("rollout history deployment kuard --revision=2")).stdout,
      /^- +image: \S+:1\n\+ +image: \S+:2$/m,
    );

    p.write("compose.yaml", model(2, { "x-revision-history-limit": 0 }));
    await p.ok("deploy");
    assert.deepEqual([await sets(), await outcomes(p, "kuard")], [["2 2 2"], ["4 complete"]]);
    assert.match((await p.exits(2, "rollout undo kuard")).stderr, /Undo is off/);

    await p.ok("rollout pause deployment/kuard");
    await p.ok(`set image deployment/kuard ${p.name}:1`);
    assert.equal((await p.running())[0].Image, images[1]);
    await p.ok("rollout resume deployment/kuard");
    await p.ok("rollout status deployment/kuard");
    await p.ok("scale deployment kuard --replicas=3");
    assert.deepEqual(
      (await p.running()).map(({ Image }) => Image),
      Array(3).fill(images[0]),
    );
  });

  it("skips revisions that failed or were undone", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy", { VERSION: "v0" });
    await p.ok("deploy");
    await p.exits(1, "deploy", BROKEN);
    await p.ok(["deploy", "-m", "the bad one"], V2);
    for (const expected of ["v1", "v0"]) {
      await p.ok("rollout undo web");
      assert.deepEqual(await p.versions(), [expected]);
    }
    assert.match((await p.exits(2, "rollout undo web")).stderr, /no earlier revision/);
    assert.deepEqual(await outcomes(p), ["1 complete", "2 undone", "3 failed", "4 undone", "5 undone", "6 complete"]);
    assert.match(
      (await p.ok("rollout history web")).stdout,
      /\n4 +20\S+Z +\S+@\S+ +orchestrate-lab\/app:1 +undone +the bad one\n/,
    );
    await p.ok("rollout undo web --to-revision 4");
    assert.deepEqual(await p.versions(), ["v2"]);
  });

  it("undoes the first deploy over the containers of Compose, with no files", async (t) => {
    const p = project(t, {
      services: {
        web: idle({
          image: "${PROJECT}:latest",
          configs: ["site"],
          secrets: ["token"],
          volumes: ["./static:/static:ro"],
        }),
      },
      configs: { site: { content: "site ${VERSION:-v1}" } },
      secrets: { token: { environment: "TOKEN" } },
    });
    const TOKEN = "very-secret-value";
    const image = await p.image("latest", "ENV N=1");
    await p.compose("up -d", { TOKEN });
    await p.image("latest", "ENV N=2");
    await p.ok("deploy", { ...V2, TOKEN });
    rmSync(`${p.dir}/compose.yaml`);

    await t.test("a dry run says what goes back and what cannot", async () => {
      const { stdout } = await withoutFiles(p, "rollout undo --dry-run");
      assert.match(stdout, /Environment that goes back: VERSION\..*not restored: \S+\/static/s);
      assert.deepEqual(await p.versions(), ["v2"]);
    });

    await t.test("the exact image, config and secret come back", async () => {
      await p.ok("rollout undo");
      assert.equal((await p.running())[0].Image, image);
      assert.equal(
        await p.sh("web", "echo $VERSION; cat /site; echo; cat /run/secrets/token"),
        `v1\nsite v1\n${TOKEN}`,
      );
    });

    await t.test("history holds the config but not the secret", async () => {
      const network = await p.docker("network", "ls", "-q", `--filter=name=orchestrate.${p.name}`);
      const data = await p.docker(
        "network",
        "inspect",
        '--format={{index .Labels "docker-orchestrate.data"}}',
        network,
      );
      const stored = brotliDecompressSync(Buffer.from(data.slice(2), "base64")).toString();
      assert.deepEqual([stored.includes("site v2"), stored.includes(TOKEN)], [true, false]);
    });

    await t.test("a new replica is refused once no container holds the secret", async () => {
      await withoutFiles(p, "scale web=0");
      assert.match((await withoutFiles(p, "scale web=1", 2)).stderr, /needs secret token/);
    });
  });

  it("masks values in a diff, unless --show-secrets", async (t) => {
    const p = project(t, {
      services: { web: idle({ labels: {}, configs: ["site"] }) },
      configs: { site: { content: "text-${VERSION}" } },
    });
    await p.ok("deploy", { VERSION: "alpha" });
    await p.ok("deploy", { VERSION: "beta" });
    const { stdout } = await p.ok("rollout history web --revision 2");
    assert.match(stdout, /^\+ +VERSION: .*hidden.*^\+ +content: .*hidden/ms);
    assert.doesNotMatch(stdout, /alpha|beta/);
    assert.match(
      (await p.ok("rollout history web --revision 2 --show-secrets")).stdout,
      /^- +VERSION: alpha.*^\+ +content: text-beta/ms,
    );
  });

  it("undoes all that the last deploy did, with a broken file, and runs no one-shot", async (t) => {
    const migrate = job("echo migrated ${VERSION:-v1}", { restart: "no" });
    const calm = idle({ environment: { VERSION: "calm" }, labels: {} });
    const p = project(t, { services: { migrate, calm, web: idle(), gone: idle({ volumes: ["/data"] }) } });
    await p.ok("deploy");
    await p.sh("gone", "echo row > /data/table");
    const untouched = await p.ids("calm");
    p.write("compose.yaml", { services: { migrate, calm, web: idle(), added: idle() } });
    await p.ok("deploy", V2);
    p.write("compose.yaml", "services: [");
    assert.doesNotMatch((await p.ok("rollout undo")).stdout, /migrate/);
    assert.deepEqual(
      [await p.names(), await p.versions()],
      [
        ["calm-1", "gone-1", "migrate-1", "web-1"],
        ["calm", "v1", "v1"],
      ],
    );
    assert.deepEqual([await p.ids("calm"), await p.sh("gone", "cat /data/table")], [untouched, "row"]);
    assert.match((await p.exits(2, "rollout undo")).stderr, /no deploy to undo/);
  });

  it("asks before it puts an older image on a service that keeps data", async (t) => {
    const p = project(t, {
      services: { db: idle({ image: `\${IMAGE:-${APP}}`, volumes: ["data:/data"] }) },
      volumes: { data: null },
    });
    await p.ok("deploy");
    const newer = await p.image("2", "ENV N=2");
    await p.ok("deploy", { IMAGE: `${p.name}:2` });
    assert.match((await p.exits(2, "rollout undo db")).stderr, /older image.*--yes/s);
    assert.equal((await p.running())[0].Image, newer);
    await p.ok("rollout undo db --yes");
    assert.notEqual((await p.running())[0].Image, newer);
  });

  it("records changes during a pause, scales meanwhile, and rolls the latest out once", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    await withoutFiles(p, "rollout pause web");
    assert.match((await p.ok("deploy", V2)).stdout, /paused, so this is recorded but not rolled out/);
    await p.ok("deploy", V3);
    await withoutFiles(p, "scale web=2");
    assert.deepEqual(await p.versions(), ["v1", "v1"]);
    assert.match((await p.exits(1, "rollout status web")).stdout, /revision 3 is paused/);
    const events = p.watch();
    await withoutFiles(p, "rollout resume web");
    assert.deepEqual(await events(), Array(2).fill(["start web v3", "die web v1"]).flat());
    assert.deepEqual(await outcomes(p), ["1 complete", "2 superseded", "3 complete"]);
    await p.exits(2, "rollout resume web");
  });

  it("pauses a rollout in another terminal after its batch, and `rollout status` follows the resumed one", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 2, update: { delay: "1h" } }) } });
    await p.ok("deploy");
    const run = p.start("deploy", V2);
    await run.printed(/before the next batch/);
    await p.ok("rollout pause web");
    assert.equal((await run.done).status, 0);
    assert.deepEqual(
      [await p.names(), await p.versions()],
      [
        ["web-1", "web-2"],
        ["v2", "v1"],
      ],
    );
    const resumed = p.start("rollout resume web");
    await resumed.printed(/starting/);
    await p.ok("rollout status");
    assert.deepEqual(await p.versions(), ["v2", "v2"]);
  });

  it("makes a canary with --pause-after, to be undone or resumed", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 3, update: { parallelism: 0 } }) } });
    await p.ok("deploy");
    for (const [command, version] of [
      ["undo", "v1"],
      ["resume", "v2"],
    ]) {
      assert.match((await p.ok("deploy --pause-after 1", V2)).stdout, /web: paused.*rollout resume web/s);
      assert.deepEqual(await p.versions(), ["v2", "v1", "v1"]);
      await p.ok(`rollout ${command} web`);
      assert.deepEqual(await p.versions(), Array(3).fill(version));
      await p.ok("rollout status web");
    }
  });

  it("manages a project that Compose started", async (t) => {
    const p = project(t, { services: { web: idle(), worker: idle({ replicas: 1 }) } });
    await p.compose("up -d");

    await t.test("a deploy keeps a scaled count unless the file states one", async () => {
      await p.ok("scale web=2 worker=2");
      await p.ok("deploy");
      assert.deepEqual([await p.names(), await outcomes(p)], [["web-1", "web-2", "worker-1"], ["1 complete"]]);
    });

    await t.test("`rollout restart` replaces every replica, and leaves a deploy nothing to do", async () => {
      const before = await p.ids("web");
      await withoutFiles(p, "rollout restart web");
      const after = await p.ids("web");
      assert.deepEqual([after.length, after.some((id) => before.includes(id))], [2, false]);
      assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
    });

    await t.test("`rollout status` fails for a stopped service", async () => {
      await p.compose("stop worker");
      assert.match((await p.exits(1, "rollout status")).stdout, /worker: .*no longer ready/);
    });
  });

  it("edits a service without its files", async (t) => {
    const p = project(t, {
      services: { web: idle({ environment: { PRICE: "$$5" }, secrets: ["token"] }) },
      secrets: { token: { environment: "TOKEN" } },
    });
    await p.ok("deploy", { TOKEN: "secret" });

    await t.test("saves an invalid edit to a file", async () => {
      const { stderr } = await withoutFiles(p, "edit web", 2, { EDITOR: "sed -i s/environment:/enviroment:/" });
      const [, kept] = /kept in (\S+)\./.exec(stderr);
      assert.match(readFileSync(kept, "utf8"), /enviroment:/);
      rmSync(kept.replace(/[^/]*$/, ""), { recursive: true });
    });

    await t.test("changes nothing for an empty edit", async () => {
      assert.match((await withoutFiles(p, "edit web", 0, { EDITOR: "true" })).stdout, /Nothing was changed/);
    });

    await t.test("rolls out a valid edit, which the next deploy from the file replaces", async () => {
      assert.match(
        (await withoutFiles(p, "edit web", 0, { EDITOR: "sed -i s/v1/edited/" })).stdout,
        /next deploy from it will replace/,
      );
      assert.equal(await p.sh("web", "echo $VERSION $PRICE $(cat /run/secrets/token)"), "edited $5 secret");
      await p.ok("deploy", { TOKEN: "secret" });
      assert.deepEqual(await p.versions(), ["v1"]);
    });
  });

  it("never lets failures push the last good revision out", async (t) => {
    const p = project(t, { "x-revision-history-limit": 1, services: { web: idle() } });
    await p.ok("deploy");
    for (const VERSION of ["a", "b", "c"]) await p.exits(1, "deploy", { ...BROKEN, VERSION });
    assert.deepEqual(await outcomes(p), ["1 complete", "4 failed"]);
  });

  it("lasts as long as the project", async (t) => {
    const p = project(t, {
      services: { db: idle({ volumes: ["data:/data"] }), web: idle({ depends_on: ["db"] }) },
      volumes: { data: null },
    });
    await p.ok("deploy");

    await t.test("survives `docker compose down`", async () => {
      await p.compose("down");
      assert.match((await p.ok("deploy", V2)).stdout, /web: create 1 replica/);
      assert.deepEqual(await outcomes(p), ["1 complete", "2 complete"]);
    });

    await t.test("ends with `down`, which removes everything but the volumes", async () => {
      const events = p.watch();
      await withoutFiles(p, "down");
      assert.deepEqual(await events(), ["die web v2", "die db v2"]);
      assert.deepEqual([await p.ids(), await p.docker("network", "ls", "-q", `--filter=name=${p.name}`)], [[], ""]);
      await p.docker("volume", "inspect", `${p.name}_data`);
    });
  });

  it("refuses a record from a newer version, and leaves it alone", async (t) => {
    const p = project(t, { services: { web: idle() } });
    const id = await storeHistory(p, "2:anything");
    for (const command of ["deploy", "down", "rollout history web"])
      assert.match((await p.exits(2, command)).stderr, /format 2, from a newer/);
    assert.deepEqual(
      [await p.ids(), await p.docker("network", "ls", "-q", "--no-trunc", `--filter=name=${p.name}`)],
      [[], id],
    );
  });

  it("reads everything in a stored record of format 1", async (t) => {
    const p = project(t);
    await storeHistory(p, readFileSync(`${ROOT}/test/fixtures/history-format-1.txt`, "utf8").trim());
    const read = async (command) => JSON.parse((await withoutFiles(p, `${command} --format json`)).stdout);
    const { revisions } = await read("rollout history web");
    assert.deepEqual(
      revisions.map(({ outcome, cause }) => `${outcome}: ${cause}`),
      ["complete: taken over from Docker Compose", "undone: second", "failed: broken", "complete: undo to revision 1"],
    );
    assert.match((await read("rollout history web --revision 3 --show-secrets")).diff, /\+ +content: site bad/);
    const [db] = (await read("describe deployment db")).items;
    assert.deepEqual([db.paused, db.strategy.order, db.revisions.at(-1).outcome], [true, "stop-first", "pending"]);
  });
});

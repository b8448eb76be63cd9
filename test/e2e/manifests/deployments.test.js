import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { moreRequests } from "../../support/gateway.js";
import { send, startLoad } from "../../support/load.js";
import { deployment, env, object } from "../../support/manifests.js";
import { namespace, podNames, sleeper } from "../../support/namespace.js";
import { APP, extremes, freePort } from "../../support/project.js";
import { until } from "../../support/run.js";

describe("a Deployment", { concurrency: 3 }, () => {
  it("follows the Kubernetes tutorial from create to delete, and loses no request", async (t) => {
    const k = namespace(t);
    const { p } = k;
    const [port] = await Promise.all([freePort(), p.image("1", "ENV VERSION=v1"), p.image("2", "ENV VERSION=v2")]);
    const manifest = (tag, spec) =>
      deployment(
        "kuard",
        { name: "kuard", image: `${p.name}:${tag}`, ports: [{ containerPort: 8080 }] },
        { replicas: 2, ...spec },
      );
    const sets = async () => (await k.table("rs")).slice(1).map(([, desired, current]) => `${desired}/${current}`);
    p.write("kuard.yml", manifest(1));
    assert.match(await k.text("create -f kuard.yml"), /^deployment.apps\/kuard created$/m);
    assert.match((await k.exits(2, "create -f kuard.yml")).stderr, /kuard.yml:\d+: .*already exists/);
    assert.match(
      await k.text("get deployment"),
      /^NAME +READY +UP-TO-DATE +AVAILABLE +AGE\nkuard +2\/2 +2 +2 +\d+[sm]$/,
    );
    const [, [first]] = await k.table("rs");
    assert.match(first, /^kuard-[0-9a-f]{10}$/);
    assert.match(
      await k.text("get pods"),
      new RegExp(`^NAME +READY +STATUS +RESTARTS +AGE(\\n${first}-\\w{5} +1/1 +Running +0 +\\w+){2}$`),
    );

    await k.text(`expose deployment kuard --port ${port} --target-port 8080 --type LoadBalancer`);
    assert.match(await k.text("get services"), new RegExp(`\\nkuard +LoadBalancer +[\\d.]+ +0.0.0.0 +${port}/TCP`));
    const load = startLoad(port, { clients: 4, pauseMs: 20 });
    t.after(load.stop);
    await moreRequests(load, 20);

    p.write(
      "editor",
      `#!/bin/sh\ngrep -q '^kind: Deployment' "$1" && sed -i.old 's/${p.name}:1/${p.name}:2/' "$1"`,
      0o755,
    );
    assert.match(await k.text("edit deployment kuard", { EDITOR: "./editor" }), /kuard edited/);
    const [pod] = await k.pods();
    assert.match(await k.text(`describe pod ${pod.name}`), new RegExp(`Image: +${p.name}:2`));
    const steps = [...(await k.text("describe deployment kuard")).matchAll(/Scaled (\w+) replica set (\S+) to (\d)/g)];
    assert.deepEqual(
      steps.map(([, way, set, count]) => `${way} ${set === first ? "old" : "new"} ${count}`),
      ["up old 2", "up new 1", "down old 1", "up new 2", "down old 0"],
    );
    assert.deepEqual(await sets(), ["0/0", "2/2"]);
    await until(() => load.tally.answers.v2);

    await k.text("rollout undo deployment kuard");
    assert.deepEqual(await sets(), ["2/2", "0/0"]);
    await moreRequests(load, 20);
    const tally = await load.stop();
    t.diagnostic(`${tally.sent} requests, ${tally.failed} failed`);
    assert.deepEqual(tally.errors, {});
    assert.match(await k.text("rollout history deployment kuard"), /REVISION +CHANGE-CAUSE\n1 .*\n2 .*\n3 .*undo/);
    assert.match(await k.text("rollout history deployment kuard --revision=2"), /^-.*image: .*:1\n\+.*image: .*:2$/m);

    const before = podNames(await k.pods());
    await k.apply(manifest(1, { revisionHistoryLimit: 0 }));
    assert.deepEqual(await sets(), ["2/2"]);
    assert.match((await k.exits(2, "rollout undo deployment kuard")).stderr, /revisionHistoryLimit is 0/);
    await k.text("rollout pause deployment kuard");
    await k.text(`set image deployment/kuard kuard=${p.name}:2`);
    assert.deepEqual(podNames(await k.pods()), before);
    await k.text("rollout resume deployment kuard");
    assert.equal(await k.text("rollout status deployment kuard"), 'deployment "kuard" successfully rolled out');
    await k.text("scale deployment kuard --replicas=3");
    assert.deepEqual(await sets(), ["3/3"]);
    assert.deepEqual(await send(port), { body: "v2" });

    const shown = await k.text("get deployment kuard -o yaml");
    assert.match((await k.exits(0, "apply -f -", {}, { input: shown })).stdout, /kuard unchanged/);
    await k.text("delete deployment/kuard service/kuard");
    assert.deepEqual(await p.containers(), []);
    assert.equal(await p.docker("network", "ls", "-q", `--filter=name=${p.name}`), "");
  });

  it("is updated by its strategy", async (t) => {
    const k = namespace(t);
    const volumes = [
      { name: "data", persistentVolumeClaim: { claimName: "data" } },
      { name: "host", hostPath: { path: join(k.p.dir, "made") } },
    ];
    const volumeMounts = [
      { name: "data", mountPath: "/data", subPath: "part" },
      { name: "host", mountPath: "/host", readOnly: true },
    ];
    const all = (VERSION) => {
      const container = sleeper({ env: env({ VERSION }) });
      return [
        deployment("limited", container, {
          replicas: 4,
          minReadySeconds: 1,
          strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: "25%" } },
        }),
        deployment("recreated", container, { replicas: 2, strategy: { type: "Recreate" } }),
        deployment("db", { ...container, volumeMounts }, { pod: { volumes } }),
        object("PersistentVolumeClaim", "data", { spec: {} }),
      ];
    };
    await k.apply(...all("v1"));
    await k.sh("deploy/db", "echo rows >/data/table");
    const watched = k.p.watch();
    const output = await k.apply(...all("v2"));
    const events = await watched();

    await t.test("keeps within maxSurge and maxUnavailable", async () => {
      assert.deepEqual(extremes(events, "limited", 4), { most: 5, fewest: 3 });
    });

    await t.test("stops every old pod first with Recreate", async () => {
      assert.deepEqual(extremes(events, "recreated", 2), { most: 2, fewest: 0 });
    });

    await t.test("never runs two pods on one claim by default", async () => {
      assert.match(output, /two pods at once could corrupt the claim data/);
      assert.deepEqual(extremes(events, "db", 1), { most: 1, fewest: 0 });
      assert.equal(await k.sh("deploy/db", "echo $VERSION $(cat /data/table)"), "v2 rows");
    });

    await t.test("creates a missing hostPath folder", async () => {
      assert.ok(existsSync(join(k.p.dir, "made")));
    });

    await t.test("starts the old pod again when an init container of the new one fails", async () => {
      const [before] = await k.pods("db");
      const init = { name: "migrate", image: APP, command: ["sh", "-c", "echo no such table; exit 3"] };
      const broken = deployment("db", sleeper({ volumeMounts }), { pod: { volumes, initContainers: [init] } });
      assert.match((await k.applying(1, broken)).output, /no such table.*init container migrate exited with status 3/s);
      assert.deepEqual(
        (await k.pods("db")).map(({ id, status }) => [id, status]),
        [[before.id, "Running"]],
      );
      assert.deepEqual(await k.p.versions("limited"), ["v2", "v2", "v2", "v2"]);
    });
  });

  it("replaces pods only for a new pod template or a restart", async (t) => {
    const k = namespace(t);
    await k.p.image("moving", "ENV VERSION=v1");
    const manifest = (spec, annotations) => ({
      ...deployment("app", sleeper({ image: `${k.p.name}:moving`, livenessProbe: { exec: { command: ["false"] } } }), {
        pod: { nodeSelector: { disk: "ssd" } },
        ...spec,
      }),
      metadata: { name: "app", namespace: k.p.name, annotations },
    });
    k.p.write("app.yaml", manifest({ paused: true, replicas: 1 }));
    const { stderr } = await k.p.ok("apply -f app.yaml");

    await t.test("lists the fields that are ignored", async () => {
      assert.match(
        stderr,
        /ignored:\n {2}livenessProbe, which is never run.*app.yaml:\d+\)\n {2}nodeSelector \(app.yaml:\d+\)\n$/,
      );
    });

    await t.test("starts no pod while it is paused", async () => {
      assert.deepEqual(await k.pods(), []);
    });

    await k.apply(manifest());
    const [pod] = await k.pods();

    await t.test("keeps its pods and their image when replicas, strategy or annotations change", async () => {
      await k.p.image("moving", "ENV VERSION=v2");
      await k.apply(
        manifest({ replicas: 2, strategy: { type: "Recreate" } }, { "kubernetes.io/change-cause": "ticket 7" }),
      );
      assert.ok(podNames(await k.pods()).includes(pod.name));
      assert.deepEqual(await k.p.versions("app"), ["v1", "v1"]);
      assert.match(await k.text("rollout history deploy/app"), /CHANGE-CAUSE\n1 +ticket 7$/);
    });

    await t.test("takes the image that the tag now names at a restart", async () => {
      await k.text("rollout restart deploy/app");
      assert.deepEqual(await k.p.versions("app"), ["v2", "v2"]);
    });
  });
});

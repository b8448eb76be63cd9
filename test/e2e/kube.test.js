import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { brotliDecompressSync } from "node:zlib";
import { moreRequests } from "../support/gateway.js";
import { send, startLoad } from "../support/load.js";
import { deployment, env, object, service, yaml } from "../support/manifests.js";
import { namespace, sleeper } from "../support/namespace.js";
import { APP, extremes, freePort, idle } from "../support/project.js";
import { until } from "../support/run.js";

const podNames = (pods) => pods.map(({ name }) => name).sort();
const HEALTH = { httpGet: { path: "/health", port: 8080 }, periodSeconds: 60, timeoutSeconds: 10 };
const web = (variables, rest) => ({ image: APP, env: env(variables), readinessProbe: HEALTH, ...rest });

describe("manifests", { concurrency: 3 }, () => {
  test("follows the Kubernetes tutorial from create to delete, and loses no request", async (t) => {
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

  test("reaches the ready pods of every Deployment that it selects, and loses no request", async (t) => {
    const k = namespace(t);
    const nodePort = await freePort();
    const ports = [{ name: "web", containerPort: 8080 }];
    // Its image loses every tool before the app starts.
    const bare = { command: ["sh", "-c", "rm /bin/busybox; exec node /app.js"] };
    const stable = (variables, spec) =>
      deployment("stable", web(variables, { ports, ...bare }), { labels: { app: "shop", track: "stable" }, ...spec });
    const gate = {
      name: "gate",
      image: APP,
      command: ["sh", "-c", "touch /tmp/ok; trap 'exit 0' TERM; httpd -f -p 81 -h /tmp & wait"],
    };
    const canary = deployment(
      "canary",
      [
        web({ VERSION: "canary" }, { ports, readinessProbe: { tcpSocket: { port: "web" } } }),
        {
          ...gate,
          readinessProbe: {
            httpGet: { path: "/ok", port: 81 },
            periodSeconds: 1,
            failureThreshold: 1,
            timeoutSeconds: 10,
          },
        },
      ],
      { labels: { app: "shop", track: "canary" } },
    );
    await k.apply(
      stable({ VERSION: "v1" }),
      service("shop", { app: "shop" }, [{ port: 80, targetPort: "web", nodePort }], "NodePort"),
    );
    const answers = async () => {
      const seen = new Set();
      for (let n = 0; n < 8; n++) seen.add((await send(nodePort)).body);
      return [...seen].sort().join();
    };
    const load = startLoad(nodePort, { clients: 4, pauseMs: 20 });
    t.after(load.stop);

    await t.test("adds the pods of a second Deployment", async () => {
      await k.apply(canary);
      await until(async () => (await answers()) === "canary,v1");
    });

    await t.test("answers to its cluster name, over HTTP and plain TCP", async () => {
      // HTTP/1.0 is carried as plain TCP.
      const raw = 'const s = net.connect(80, "shop"); s.write("GET / HTTP/1.0\\r\\n\\r\\n"); s.pipe(process.stdout)';
      const call = `wget -qO- http://shop.${k.p.name}.svc.cluster.local; echo; node -e '${raw}'`;
      assert.match(await k.sh("deploy/canary", call, "-c", "gate"), /^(v1|canary)\nHTTP\/1.1 200/);
    });

    await t.test("leaves a pod out while it is not ready", async () => {
      await k.sh("deploy/canary", "rm /tmp/ok", "-c", "gate");
      await until(async () => (await answers()) === "v1");
      await k.sh("deploy/canary", "touch /tmp/ok", "-c", "gate");
      await until(async () => (await answers()) === "canary,v1");
    });

    await t.test("runs a pod's only container directly on the project's network", async () => {
      // A lone container is probed from outside its network, so that nothing has to start before it.
      const [lone] = await k.p.containers("stable");
      assert.equal(lone.HostConfig.NetworkMode, `${k.p.name}_default`);
    });

    await t.test("moves to a new version only once that is ready", async () => {
      const failed = await k.applying(1, stable({ VERSION: "bad", BROKEN: "1" }, { progressDeadlineSeconds: 3 }));
      assert.match(failed.output, /did not pass within progressDeadlineSeconds/);
      await k.apply(stable({ VERSION: "v2", BOOT_MS: "500" }));
      await until(async () => (await answers()) === "canary,v2");
    });

    await t.test("drops the pods of a deleted Deployment", async () => {
      await k.text("delete deployment canary");
      assert.equal(await answers(), "v2");
    });

    const tally = await load.stop();
    t.diagnostic(`${tally.sent} requests, ${tally.failed} failed`);
    assert.deepEqual(tally.errors, {});
    assert.equal((await k.p.containers()).length, 3, "a pod, its sandbox and the gateway");
  });

  test("runs as its manifest says", async (t) => {
    const k = namespace(t);
    const { p } = k;
    const PASSWORD = "correct horse $(HOME)";
    const settings = (data) => object("ConfigMap", "settings", { data });
    const secret = object("Secret", "db", { stringData: { password: PASSWORD } });
    const field = (name, fieldPath) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
    const mount = (name, mountPath, rest) => ({ name, mountPath, ...rest });
    const shared = [mount("work", "/work"), mount("fast", "/fast"), mount("out", "/out")];
    const main = sleeper({
      command: ["sh", "-c"],
      args: ["echo 'using $(PW)'; trap 'exit 0' TERM; sleep 100000 & wait"],
      envFrom: [
        { prefix: "S_", configMapRef: { name: "settings" } },
        { secretRef: { name: "absent", optional: true } },
      ],
      env: [
        { name: "PW", valueFrom: { secretKeyRef: { name: "db", key: "password" } } },
        ...env({ URL: "db://$(PW)@$(S_colour)/$$(PW)/$(LATER)", LATER: "x" }),
        field("POD", "metadata.name"),
        field("IP", "status.podIP"),
      ],
      volumeMounts: [
        ...shared,
        mount("settings", "/etc/app"),
        mount("db", "/run/db"),
        mount("settings", "/etc/colour", { subPath: "colour" }),
      ],
      startupProbe: { exec: { command: ["test", "-e", "/work/started"] }, failureThreshold: 30, timeoutSeconds: 10 },
      lifecycle: {
        postStart: { exec: { command: ["touch", "/work/started"] } },
        preStop: { exec: { command: ["sh", "-c", "wget -qO /out/last http://127.0.0.1:81/init"] } },
      },
      resources: { limits: { memory: "64Mi", cpu: "500m" } },
      securityContext: {
        readOnlyRootFilesystem: true,
        allowPrivilegeEscalation: false,
        capabilities: { drop: ["ALL"] },
      },
    });
    const app = deployment("app", main, {
      pod: {
        securityContext: { runAsUser: 1000, runAsGroup: 2000, fsGroup: 3000, runAsNonRoot: true },
        initContainers: [
          {
            name: "first",
            image: APP,
            command: ["sh", "-c", "echo 1 >/work/init; echo kept >/fast/note; echo prepared"],
            volumeMounts: shared,
          },
          { name: "second", image: APP, command: ["sh", "-c", "echo 2 >>/work/init"], volumeMounts: shared },
          {
            name: "files",
            image: APP,
            restartPolicy: "Always",
            command: ["sh", "-c", "trap 'exit 0' TERM; httpd -f -p 81 -h /work & wait"],
            volumeMounts: shared,
          },
        ],
        volumes: [
          { name: "work", emptyDir: {} },
          { name: "fast", emptyDir: { medium: "Memory" } },
          { name: "out", persistentVolumeClaim: { claimName: "out" } },
          { name: "settings", configMap: { name: "settings" } },
          { name: "db", secret: { secretName: "db", defaultMode: 0o400, items: [{ key: "password", path: "in/pw" }] } },
        ],
      },
    });
    const claim = object("PersistentVolumeClaim", "out", { spec: { accessModes: ["ReadWriteOnce"] } });
    p.write("all/1.yaml", yaml(app, settings({ colour: "red", old: "x" })));
    p.write("all/2.json", JSON.stringify({ apiVersion: "v1", kind: "List", items: [secret, claim] }));
    const output = [await k.text("apply -f all --dry-run=client")];
    assert.equal(await p.docker("network", "ls", "-q", `--filter=name=${p.name}`), "");
    output.push(await k.text("apply -f all"));

    const [pod] = await k.pods();

    await t.test("has its variables, user, files and the work of its init containers", async () => {
      const script =
        'echo "$URL"; echo $POD $IP $(hostname) $(id -u) $(id -G); cat /work/init /fast/note /run/db/in/pw /etc/colour; touch /x 2>&1; true';
      assert.deepEqual((await k.sh(pod.name, script)).split("\n"), [
        `db://${PASSWORD}@red/$(PW)/$(LATER)`,
        `${pod.name} ${pod.addresses[0]} ${pod.name} 1000 2000 3000`,
        ...["1", "2", "kept"],
        `${PASSWORD}redtouch: /x: Read-only file system`,
      ]);
    });

    await t.test("has its limits and security settings", async () => {
      const [{ HostConfig }] = await p.containers("app");
      assert.deepEqual(
        [HostConfig.Memory, HostConfig.CpuQuota, HostConfig.CapDrop, HostConfig.SecurityOpt],
        [2 ** 26, 50_000, ["ALL"], ["no-new-privileges=true"]],
      );
    });

    await t.test("shows the log of each container, with the Secret hidden", async () => {
      assert.equal(await k.text(`logs ${pod.name}`), "using <hidden>");
      assert.equal(await k.text("logs -f deployment/app -c first"), "prepared");
    });

    await t.test("gives `exec` the exit status of its command", async () => {
      await k.exits(7, ["exec", pod.name, "--", "sh", "-c", "exit 7"]);
    });

    await t.test("gets a changed ConfigMap in its files at once, and in its variables after a restart", async () => {
      assert.match(await k.apply(settings({ colour: "blue" })), /keep the old values of ConfigMap settings/);
      assert.equal(await k.sh(pod.name, "echo $S_colour $(ls /etc/app) $(cat /etc/app/colour)"), "red colour blue");
      await k.text("rollout restart deployment/app");
      assert.equal(await k.sh("deploy/app", "echo $S_colour $(cat /work/init /out/last)"), "blue 1 2 1 2");
    });

    await t.test("shows the Secret in no output, and keeps it out of history", async () => {
      const views = [
        "get all,secrets -o yaml",
        "describe pods",
        "describe secret db",
        "rollout history app --revision=1 --show-secrets",
      ];
      output.push(...(await Promise.all(views.map((view) => k.text(view)))));
      const [history] = JSON.parse(
        await p.docker("inspect", await p.docker("network", "ls", "-q", `--filter=name=${p.name}.history`)),
      );
      output.push(
        brotliDecompressSync(Buffer.from(history.Labels["docker-orchestrate.data"].slice(2), "base64")).toString(),
      );
      for (const text of output) assert.ok(!text.includes("horse") && !text.includes(btoa(PASSWORD)), text);
    });

    await t.test("leaves its claim's data and no Secret file when it is deleted", async () => {
      await k.text("delete -f all");
      const secrets = await p.docker("volume", "ls", "-q", `--filter=name=${p.name}_secret`);
      const left = await p.docker(
        "run",
        "--rm",
        `-v=${p.name}_out:/v/out`,
        `-v=${secrets}:/v/secret`,
        APP,
        "find",
        "/v",
        "-type",
        "f",
      );
      assert.equal(left, "/v/out/last");
    });
  });

  test("is updated by its strategy", async (t) => {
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

  test("replaces pods only for a new pod template or a restart", async (t) => {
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

  test("with two containers", async (t) => {
    const k = namespace(t);
    const never = {
      exec: { command: ["sh", "-c", "echo not yet; false"] },
      failureThreshold: 1,
      periodSeconds: 1,
      timeoutSeconds: 10,
    };
    const stubborn = { command: ["sleep", "100000"], lifecycle: { preStop: { sleep: { seconds: 100000 } } } };
    const app = (side) =>
      deployment("app", [sleeper(), sleeper({ name: "side", ...side })], { pod: { terminationGracePeriodSeconds: 1 } });
    await k.apply(app());
    const [first] = await k.pods();

    await t.test("fails if the second one fails its startup probe", async () => {
      assert.match(
        (await k.applying(1, app({ startupProbe: never }))).output,
        /not yet.*startup probe of container side did not pass/s,
      );
    });

    await t.test("fails if the second one exits, and the old pod stays ready", async () => {
      const crashing = app({ command: ["sh", "-c", "echo no licence; exit 4"] });
      assert.match((await k.applying(1, crashing)).output, /no licence.*container side exited/s);
      assert.deepEqual(podNames((await k.pods()).filter(({ ready }) => ready)), [first.name]);
    });

    await t.test("is repaired by the next apply when one has stopped", async () => {
      await k.p.docker("stop", first.containers[1].id);
      assert.deepEqual((await k.table("pods")).find(([name]) => name === first.name)[1], "1/2");
      assert.match(await k.apply(app()), /a container of the pod has stopped/);
      assert.deepEqual(
        (await k.table("pods")).map(([, ready]) => ready),
        ["READY", "2/2"],
      );
    });

    await t.test("gets no more than its grace period for a preStop hook", async () => {
      await k.apply(app(stubborn));
      assert.match((await k.exits(0, "delete deploy app")).output, /preStop hook of container side failed/);
      assert.deepEqual(await k.p.containers(), []);
    });
  });

  test("is refused before anything changes", async (t) => {
    const k = namespace(t);
    const { p } = k;

    await t.test("for a missing Secret, a root image under runAsNonRoot or a missing image", async () => {
      const settings = object("ConfigMap", "settings", { data: { a: "b" } });
      const cases = [
        [{ envFrom: [{ secretRef: { name: "db" } }] }, /input:\d+: .*envFrom\[0\].secretRef.name needs Secret db/],
        [{ securityContext: { runAsNonRoot: true } }, /has runAsNonRoot, but its image/],
        [{ image: `${p.name}:absent`, imagePullPolicy: "Never" }, /is not on the engine/],
      ];
      for (const [container, complaint] of cases)
        assert.match((await k.applying(2, settings, deployment("app", sleeper(container)))).stderr, complaint);
    });

    await t.test("for a file of more than 10 MB", async () => {
      p.write("big.yaml", `#${" ".repeat(10 * 2 ** 20)}`);
      assert.match((await k.exits(2, "apply -f big.yaml")).stderr, /big.yaml is larger than 10 MB/);
    });

    assert.equal(await p.docker("network", "ls", "-q", `--filter=name=${p.name}`), "");

    await t.test("when a command has neither -n nor a Compose file", async () => {
      // These only read, so they are safe beside a user's own `default`.
      assert.match((await p.exits(2, `describe deployment ${p.name}`)).stderr, /Project default has no deployment/);
      assert.match((await p.exits(2, "down --dry-run")).stderr, /no Compose file/);
    });

    await t.test("for a name that a Compose service has", async () => {
      p.write("compose.yaml", { services: { app: idle() } });
      await p.compose("up -d");
      assert.match((await k.applying(2, deployment("app", sleeper()))).stderr, /is taken by a Compose service/);
    });
  });
});

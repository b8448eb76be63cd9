import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { brotliDecompressSync } from "node:zlib";
import { deployment, env, object, yaml } from "../../support/manifests.js";
import { namespace, podNames, sleeper } from "../../support/namespace.js";
import { APP } from "../../support/project.js";

describe("a pod", { concurrency: 3 }, () => {
  it("runs as its manifest says", async (t) => {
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

    await t.test("leaves its claim's data, and no emptyDir or Secret file, when it is deleted", async () => {
      const own = `--filter=label=com.docker.compose.project=${p.name}`;
      const scratch = async () => (await p.docker("volume", "ls", "-q", own)).match(/^[\da-f]{64}$/gm) ?? [];
      assert.equal((await scratch()).length, 2);
      assert.doesNotMatch(await k.text("delete -f all"), /What \S+ had at/);
      assert.deepEqual(await scratch(), []);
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

  it("with two containers", async (t) => {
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
});

// Where manifests could lose data, leak a value or pass what has failed.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { deployment, object } from "../../support/manifests.js";
import { namespace, sleeper } from "../../support/namespace.js";
import { idle } from "../../support/project.js";

const claim = object("PersistentVolumeClaim", "data", { spec: { accessModes: ["ReadWriteOnce"] } });
const secret = (P) => object("Secret", "login", { stringData: { P } });
const withSecret = (rest) => sleeper({ envFrom: [{ secretRef: { name: "login" } }], ...rest });
const database = (name, rest) =>
  deployment(name, sleeper({ volumeMounts: [{ name: "data", mountPath: "/data" }], ...rest }), {
    pod: { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] },
  });

describe("a manifest", { concurrency: 3 }, () => {
  it("leaves a Compose project of the same name alone, and is left alone by it", async (t) => {
    const k = namespace(t);
    const model = (more) => ({ services: { db: idle({ volumes: ["data:/data"] }), ...more }, volumes: { data: null } });
    k.p.write("compose.yaml", model());
    await k.p.ok("deploy");
    assert.match((await k.applying(2, claim, database("pg"))).stderr, /pg would write to \S+_data while service db/);
    await k.apply(deployment("web", sleeper()));
    assert.match((await k.p.ok("deploy --remove-orphans")).stdout, /Nothing to do/);
    assert.match((await k.p.exits(2, "down")).stderr, /manifests made, which would go too: web/);
    k.p.write("compose.yaml", model({ web: idle() }));
    assert.match((await k.p.exits(2, "deploy")).stderr, /name of a Deployment/);
    assert.equal((await k.p.running()).length, 2);
  });

  it("is refused before anything changes", async (t) => {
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

  it("is refused where the image's own volume would hide its claim", async (t) => {
    const k = namespace(t);
    await k.p.image("1", "VOLUME /data/pg");
    assert.match(
      (await k.applying(2, claim, database("pg", { image: `${k.p.name}:1` }))).stderr,
      /volume of its own at \/data\/pg/,
    );
  });

  it("fails again for a postStart that fails, and shows no Secret for it", async (t) => {
    const k = namespace(t);
    const lifecycle = { postStart: { exec: { command: ["sh", "-c", "echo bad login $P; exit 1"] } } };
    for (const _ of [1, 2]) {
      const { output } = await k.applying(1, secret("hunter2-pass"), deployment("web", withSecret({ lifecycle })));
      assert.match(output, /bad login <hidden>/);
      assert.doesNotMatch(output + (await k.text("describe deployment web")), /hunter2/);
    }
  });

  it("runs a pod whose CPU limit is more than the host has", async (t) => {
    const k = namespace(t);
    await k.apply(deployment("web", sleeper({ resources: { limits: { cpu: "512" } } })));
    assert.equal((await k.p.running("web")).length, 1);
  });

  it("hides a Secret's old value in a pod's log", async (t) => {
    const k = namespace(t);
    const command = ["sh", "-c", "echo pw=$P; trap 'exit 0' TERM; sleep 100000 & wait"];
    await k.apply(secret("hunter2-old"), deployment("web", withSecret({ command })));
    await k.apply(secret("hunter2-new"));
    assert.equal(await k.text("logs deployment/web"), "pw=<hidden>");
  });
});

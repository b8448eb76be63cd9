import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { deployment, env, object, service, yaml } from "../support/manifests.js";
import { APP, app, BROKEN, HAPROXY, idle, job, V2, V3 } from "../support/project.js";
import { expectStatus, until } from "../support/run.js";
import { NO_SWARM, REGISTRY, swarm } from "../support/swarm.js";

const FIRST = "deploy --target swarm";

/** A kernel without IPVS has no virtual IPs. `monitor` is left to Docker's own verdict on the health check. */
function onSwarm({ deploy, ...service }, more = {}) {
  const update_config = { ...deploy?.update_config, monitor: undefined, ...more.update_config };
  return { ...service, deploy: { ...deploy, endpoint_mode: "dnsrr", ...more, update_config } };
}

const CHECK = { test: ["CMD-SHELL", 'test -z "$$BROKEN"'], interval: "1s", retries: 2 };
const shell = (options, deploy) =>
  onSwarm(
    idle({
      command: ["sh", "-c", "echo this is $$VERSION; trap 'exit 0' TERM; sleep 100000 & wait"],
      healthcheck: CHECK,
      ...options,
    }),
    deploy,
  );

describe("on a Swarm of three engines", { skip: NO_SWARM }, () => {
  const lab = NO_SWARM ? undefined : swarm();
  before(() => lab.up());
  after(() => lab.down());

  describe("side by side", { concurrency: true }, () => {
    it("runs a service behind a gateway on every node", async (t) => {
      const environment = { ON_TERM: "drain", WORK_MS: "30" };
      const healthcheck = { ...app().healthcheck, start_period: "1m", start_interval: "1s", interval: "10s" };
      const ports = [{ target: 8080, published: "8001", mode: "host" }];
      const p = lab.project(t, { services: { web: onSwarm(app({ environment, healthcheck, ports })) } });
      await p.ok(FIRST);
      await p.ok(`expose web --http --image ${HAPROXY}`);

      await t.test("hands the port over, and answers on every node", async () => {
        const handover = await p.ok("deploy");
        assert.match(handover.stdout, /Port 8001 passes from web/);
        await p.ok("scale web=3");
        assert.match((await p.exits(2, "scale web-gateway=1")).stderr, /deploy.mode is global/);
        for (const n of [1, 2, 3]) assert.equal(await lab.get(n, 8001), "v1");
      });

      await t.test("loses no request in an update and an undo", async () => {
        const loads = [1, 2, 3].map((n) => lab.load(t, n, 8001));
        const answered = (version) => Promise.all(loads.map((load) => load.answered(version)));
        await answered("v1");
        await p.ok("deploy", V2);
        await answered("v2");
        assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2"]);
        await p.ok("rollout undo web");
        assert.deepEqual(await p.versions("web"), ["v1", "v1", "v1"]);
        const tallies = await Promise.all(loads.map((load) => load.stop()));
        t.diagnostic(JSON.stringify(tallies));
        assert.deepEqual(
          tallies.map(({ errors }) => errors),
          [{}, {}, {}],
        );
      });

      await t.test("shows the nodes in `get`, `describe` and `rollout status`", async () => {
        const pods = (await p.ok("get pods web-gateway -o wide")).stdout;
        for (const n of [1, 2, 3]) assert.match(pods, new RegExp(lab.node(n)));
        assert.match((await p.ok("describe pod web")).stdout, new RegExp(`Node:? +${lab.node("")}`));
        assert.match((await p.ok("rollout status")).stdout, /web-gateway.*3 of 3 updated/);
      });
    });

    it("manages a project with configs and secrets", async (t) => {
      const model = (text) => ({
        services: { web: shell({ configs: ["inline", "plain"], secrets: ["token", "key"] }) },
        configs: { inline: { content: text }, plain: { environment: "PLAIN" } },
        secrets: { token: { environment: "TOKEN" }, key: { file: "key.txt" } },
      });
      const p = lab.project(t, model("one"), {
        files: { ".env": "TOKEN=first-token\nPLAIN=p\n", "key.txt": "key-one" },
      });
      const read = () => p.sh("web", "cat /inline /plain /run/secrets/token /run/secrets/key");

      await t.test("creates nothing in a dry run", async () => {
        assert.match((await p.ok(`${FIRST} --dry-run`)).stdout, /web: create 1 replica/);
        assert.deepEqual(await p.objects(), []);
      });

      await t.test("deploys it as a stack, and then has nothing to do", async () => {
        await p.ok(FIRST);
        assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
        assert.match(await p.docker("stack", "ps", p.name), /_web\.1/);
      });

      await t.test("updates it when a config or a secret changes", async () => {
        p.write("compose.yaml", model("two"));
        assert.match((await p.ok("deploy")).stdout, /config inline changed/);
        p.write("key.txt", "key-two");
        assert.match((await p.ok("deploy", { TOKEN: "second-token" })).stdout, /secret token, secret key changed/);
        assert.equal(await read(), "twopsecond-tokenkey-two");
      });

      await t.test("goes back two revisions with their configs and secrets", async () => {
        await p.ok(["rollout", "undo", "web", "--to-revision", "1", "-p", p.name], {}, { cwd: "/" });
        assert.equal(await read(), "onepfirst-tokenkey-one");
        assert.match((await p.ok("rollout history web")).stdout, /4 .*undo to revision 1/);
      });

      await t.test("keeps no secret in history", async () => {
        const [record] = (await p.objects(["config"])).filter((name) => name.includes(".history."));
        const stored = Buffer.from(JSON.parse(await p.docker("config", "inspect", record))[0].Spec.Data, "base64");
        const history = JSON.stringify((await import("../../src/history/journal.ts")).decode(String(stored), p.name));
        assert.match(history, /"content":"two"/);
        assert.doesNotMatch(history, /first-token|second-token|key-one|key-two/);
      });

      await t.test("refuses to deploy it as plain containers", async () => {
        assert.match((await p.exits(2, "deploy --target host")).stderr, /runs on the Swarm/);
      });

      await t.test("removes all of it with `down`", async () => {
        await p.ok("down");
        assert.deepEqual(await p.objects(), []);
      });
    });

    it("keeps the old version serving when a broken one fails, under each failure_action", async (t) => {
      const update = { failure_action: "${ACTION:-pause}", parallelism: "${BATCH:-1}" };
      const p = lab.project(t, { services: { web: shell({ replicas: 2 }, { update_config: update }) } });
      await p.ok(FIRST);
      let old = await p.ids("web");
      // In the slot where it tried, Swarm may keep a fresh task of the old version instead of the old task.
      const spared = async () => {
        assert.deepEqual(await p.versions("web"), ["v1", "v1"]);
        const ids = await p.ids("web");
        assert.ok(ids.some((id) => old.includes(id)));
        old = ids;
      };
      const paused = await p.exits(1, "deploy", BROKEN);
      assert.match(paused.stdout, /web: failed.*\n.* on .*unhealthy/);
      assert.match(paused.stdout, /Its last output:\n +this is bad/);
      await spared();
      await p.exits(1, "rollout status web");

      assert.match((await p.exits(1, "deploy", { ...BROKEN, ACTION: "rollback" })).stdout, /failed and rolled back/);
      await spared();
      await p.exits(1, "deploy", { ...BROKEN, ACTION: "continue", BATCH: "0" });
      assert.equal((await p.service("web")).Spec.TaskTemplate.ContainerSpec.Labels.version, "v1");
      await p.ok("rollout undo web");
      await p.serves("web", ["v1", "v1"]);
      await p.ok("rollout status web");
    });

    it("with no health check, fails on a task that crashes, on a first deploy too", async (t) => {
      const command = ["sh", "-c", "test $$VERSION = v3 && exit 7; trap 'exit 0' TERM; sleep 100000 & wait"];
      const options = { replicas: 2, command, healthcheck: undefined };
      const p = lab.project(t, { services: { web: shell(options) } });
      assert.match((await p.exits(1, FIRST, V3)).stdout, /non-zero exit \(7\)/);
      await p.ok("deploy");
      assert.match((await p.exits(1, "deploy", V3)).stdout, /non-zero exit \(7\)/);
      assert.deepEqual(await p.versions("web"), ["v1", "v1"]);
    });

    it("is carried on by Swarm after kill -9, and the next deploy keeps what it made", async (t) => {
      const p = lab.project(t, { services: { web: shell({ replicas: 3, update: { delay: "2s" } }) } });
      await p.ok(FIRST);
      const killed = p.start("deploy", V2);
      await killed.printed(/runs on/);
      killed.signal("SIGKILL");
      assert.equal((await killed.done).status, "SIGKILL");
      assert.match((await p.exits(1, "rollout status web")).stdout, /interrupted/);
      const early = await until(async () => {
        const fresh = (await p.tasks("web")).filter(({ Spec }) => Spec.ContainerSpec.Labels.version === "v2");
        return fresh.length > 1 && fresh;
      }, "Swarm to carry on");
      await p.ok("deploy", V2);
      assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2"]);
      const ids = await p.ids("web");
      assert.ok(early.every(({ ID }) => ids.includes(ID)));
      assert.match((await p.ok("rollout status web")).stdout, /revision 2 is rolled out/);
    });

    it("pauses and resumes a rollout", async (t) => {
      const web = shell({ replicas: 4, update: { delay: "${DELAY:-0s}", parallelism: "${BATCH:-0}" } });
      const p = lab.project(t, { services: { web } });
      await p.ok(FIRST);

      await t.test("holds a canary until it is resumed", async () => {
        await p.ok("deploy --pause-after 1", V2);
        assert.deepEqual(await p.versions("web"), ["v1", "v1", "v1", "v2"]);
        assert.match((await p.exits(2, "scale web=5")).stderr, /middle of an update/);
        await p.ok("rollout resume web");
        assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2", "v2"]);
      });

      await t.test("pauses a running rollout, which can then be undone", async () => {
        const rolling = p.start("deploy", { ...V3, DELAY: "1h", BATCH: "1" });
        await rolling.printed(/runs on/);
        await p.ok("rollout pause web");
        assert.match((await rolling.done).stdout, /web: paused/);
        assert.deepEqual(await p.versions("web"), ["v2", "v2", "v3", "v3"]);
        await p.ok("rollout undo web");
      });

      await t.test("replaces every task with `rollout restart`", async () => {
        const ids = await p.ids("web");
        await p.ok("rollout restart web");
        assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2", "v2"]);
        assert.ok((await p.ids("web")).every((id) => !ids.includes(id)));
      });
    });

    it("deploys a project with dependencies, a job and a hook", async (t) => {
      const after = (service, condition) => ({ depends_on: { [service]: { condition } } });
      const hook = { "x-post-deploy-host-command": "echo hook of {{.ServiceName}}" };
      const services = {
        db: shell({ environment: { VERSION: "db" }, labels: {} }),
        migrate: onSwarm(job("echo migrating; exit ${STATUS:-0}", after("db", "service_healthy")), {
          restart_policy: { condition: "on-failure", max_attempts: 1, delay: "0s" },
        }),
        web: shell(after("migrate", "service_completed_successfully"), hook),
        debug: shell({ profiles: ["debug"] }),
      };
      const p = lab.project(t, { services: { ...services, extra: shell() } });
      const { stdout } = await p.ok(FIRST);

      await t.test("runs them in dependency order", async () => {
        assert.match(stdout, /db: .* runs on.*migrate \| migrating.*web: .* runs on.*hook of web/s);
      });

      const old = await p.ids("web");

      await t.test("stops at a failed job", async () => {
        const failed = await p.exits(1, "deploy", { ...V2, STATUS: "3" });
        assert.equal(failed.stdout.match(/migrating/g).length, 2);
        assert.match(failed.stdout, /migrate: failed.*non-zero exit \(3\).*web: not started/s);
        assert.deepEqual(await p.ids("web"), old);
      });

      await t.test("removes a service that is gone from the file", async () => {
        p.write("compose.yaml", { services });
        await p.ok("deploy");
        assert.deepEqual(await p.ids("web"), old);
        const names = ["db", "migrate", "web"].map((service) => `${p.name}_${service}`);
        assert.deepEqual((await p.objects(["service"])).sort(), names);
      });
    });

    it("keeps a service with a volume on its node, through a failure, kill -9 and down", async (t) => {
      const db = (...constraints) => ({
        services: { db: shell({ volumes: ["data:/data", "/scratch"] }, { placement: { constraints } }) },
        volumes: { data: null },
      });
      const p = lab.project(t, db(`node.hostname == ${lab.node(2)}`));
      await p.ok(FIRST);
      await p.sh("db", "echo precious > /data/row; echo anonymous > /scratch/row");
      const kept = async () => assert.equal(await p.sh("db", "cat /data/row /scratch/row"), "precious\nanonymous");

      assert.match((await p.exits(1, "deploy", BROKEN)).stdout, /stop-first/);
      assert.deepEqual(await p.versions("db"), ["v1"]);
      await kept();

      const [stopped] = await p.ids("db");
      const killed = p.start("deploy", BROKEN);
      await until(async () => !(await p.ids("db")).includes(stopped), "the old task to stop");
      killed.signal("SIGKILL");
      await p.serves("db", ["v1"]);

      await p.ok("down");
      p.write("compose.yaml", db(`node.hostname == ${lab.node(3)}`));
      assert.match((await p.exits(2, FIRST)).stderr, /deploy.placement rules out. Anywhere else it would start empty/);
      p.write("compose.yaml", db());
      assert.match((await p.ok("deploy")).stdout, new RegExp(`Kept on node ${lab.node(2)}`));
      await kept();
    });

    // A real cancelled start cannot be provoked. A missing folder of this name gets a task the same error.
    const CANCELLED = "context canceled";
    const onWorker = (order, volumes) => ({
      services: {
        web: shell({ volumes }, { update_config: { order }, placement: { constraints: ["node.role == worker"] } }),
      },
    });
    async function cancelledOnce(p, variables) {
      const deploy = p.start("deploy", variables);
      await deploy.printed(/the node cancelled the start of/);
      p.write(`${CANCELLED}/file`, "");
      return deploy.done;
    }

    for (const order of ["start-first", "stop-first"]) {
      it(`carries a ${order} update through a start that the node cancelled`, async (t) => {
        const p = lab.project(t, onWorker(order));
        await p.ok(FIRST);
        p.write("compose.yaml", onWorker(order, [`./${CANCELLED}:/folder:ro`]));
        expectStatus(await cancelledOnce(p, V2), 0);
        assert.deepEqual(await p.versions("web"), ["v2"]);
      });
    }

    it("puts back the old version although the node cancelled its first start", async (t) => {
      const model = onWorker("stop-first", [`./${CANCELLED}:/folder:ro`]);
      const p = lab.project(t, model, { files: { [`${CANCELLED}/file`]: "" } });
      await p.ok(FIRST);
      rmSync(join(p.dir, CANCELLED), { recursive: true });
      p.write("compose.yaml", onWorker("stop-first"));
      assert.doesNotMatch(expectStatus(await cancelledOnce(p, BROKEN), 1).stdout, /does not start again/);
      assert.deepEqual(await p.versions("web"), ["v1"]);
    });

    it("reports a subnet that cannot be used", async (t) => {
      const on = (subnet) => ({
        services: { web: shell({ replicas: 8 }) },
        networks: { default: { ipam: { config: [{ subnet }] } } },
      });
      const p = lab.project(t, on("10.0.0.128/25"));

      await t.test("refuses one that is taken", async () => {
        assert.match((await p.exits(2, FIRST)).stderr, /10.0.0.128\/25 overlaps 10.0.0.0\/24 of network ingress/);
        assert.deepEqual(await p.objects(), []);
      });

      await t.test("fails on one that is full", async () => {
        p.write("compose.yaml", on("10.201.0.0/29"));
        assert.match((await p.exits(1, FIRST)).stdout, /Swarm gives it no address/);
      });
    });

    it("deploys built images through a private registry", async (t) => {
      await lab.startRegistry();
      const workers = {
        update_config: { order: "${ORDER:-start-first}" },
        placement: { constraints: ["node.role == worker"] },
      };
      const web = shell({ image: `\${IMAGE:-${REGISTRY}/site:latest}`, build: "." }, workers);
      const p = lab.project(t, { services: { web } });
      const build = (text, variables) => {
        p.write("Dockerfile", `FROM ${HAPROXY}\nCOPY page /page\n`);
        p.write("page", text);
        return p.ok(`${FIRST} --build`, variables);
      };

      await t.test("pushes the build, and runs it by digest", async () => {
        await build("first");
        const { Image } = (await p.service("web")).Spec.TaskTemplate.ContainerSpec;
        assert.match(Image, /site:latest@sha256:/);
      });

      await t.test("gets the image onto the nodes before a stop-first update", async () => {
        assert.match((await build("second", { ORDER: "stop-first" })).stdout, /getting its image onto the nodes/);
        assert.equal(await p.sh("web", "cat /page"), "second");
      });

      await t.test("goes back to the first image, although the tag has moved", async () => {
        await p.ok("rollout undo web");
        assert.equal(await p.sh("web", "cat /page"), "first");
      });

      await p.docker("tag", APP, `${REGISTRY}/${p.name}:unpushed`);

      await t.test("keeps the old version when a node cannot get the image", async () => {
        const failed = await p.exits(1, "deploy", { IMAGE: `${REGISTRY}/${p.name}:unpushed` });
        assert.match(failed.stdout, /the node cannot get the image/);
        assert.equal(await p.sh("web", "cat /page"), "first");
      });

      await t.test(
        "refuses such an image before a stop-first update stops anything, and one that was never pushed",
        async () => {
          const old = await p.ids("web");
          const stopFirst = await p.exits(2, "deploy", {
            IMAGE: `${REGISTRY}/${p.name}:unpushed`,
            ORDER: "stop-first",
          });
          assert.match(stopFirst.stderr, /the node cannot get the image/);
          await p.docker("tag", APP, `${REGISTRY}/site:latest`);
          assert.match((await p.exits(2, "deploy")).stderr, /was never pushed/);
          assert.deepEqual(await p.ids("web"), old);
        },
      );

      await t.test("refuses to build an image that names no registry", async () => {
        assert.match((await p.exits(2, "deploy --build", { IMAGE: "local" })).stderr, /the others cannot get it/);
      });
    });

    it("takes over a stack when asked to, and can undo that", async (t) => {
      const p = lab.project(t, { services: { web: shell() } });
      await p.docker("stack", "deploy", "--detach", "--resolve-image=never", "-c", "compose.yaml", p.name);
      await p.serves("web", ["v1"]);
      const { ID } = await p.service("web");
      assert.match((await p.exits(2, "deploy")).stderr, /--target swarm/);
      await p.exits(1, FIRST, BROKEN);
      assert.deepEqual(await p.versions("web"), ["v1"]);
      await p.ok("deploy", V2);
      assert.equal((await p.service("web")).ID, ID);
      assert.match((await p.ok("rollout history web")).stdout, /taken over from a Swarm stack/);
      await p.ok("rollout undo web");
      assert.deepEqual(await p.versions("web"), ["v1"]);
    });

    it("never runs a renamed service beside the old one on a bind-mounted folder", async (t) => {
      // It fails if it finds the lock that the other holds while it runs.
      const command = [
        "sh",
        "-c",
        "mkdir /data/lock || exit 1; trap 'sleep 1; rmdir /data/lock; exit 0' TERM; sleep 100000 & wait",
      ];
      const named = (name) => ({ services: { [name]: shell({ command, volumes: ["./data:/data"] }) } });
      const p = lab.project(t, named("db"));
      await p.ok(FIRST);
      p.write("compose.yaml", named("pg"));
      assert.match((await p.exits(2, "deploy pg")).stderr, /pg would write to \S+data while service db/);
      assert.match((await p.ok("deploy")).stdout, /_db\.1\.\w+ stops first/);
      assert.deepEqual(await p.objects(["service"]), [`${p.name}_pg`]);
    });

    it("guards the data in volumes", async (t) => {
      const services = {
        db: shell({ volumes: ["data:/var/lib/mysql"] }),
        web: shell({ volumes: ["${FILES:-files}:/uploads"] }),
      };
      const p = lab.project(t, { services, volumes: { data: null, files: null, fresh: null } });
      await p.ok(FIRST);

      await t.test("refuses a second database, even with --yes", async () => {
        assert.match((await p.exits(2, "scale db=2 --yes")).stderr, /two databases/);
      });

      await t.test("asks before two replicas share other data", async () => {
        assert.match((await p.exits(2, "scale web=2")).stderr, /to itself/);
      });

      await t.test("asks before it leaves data behind", async () => {
        assert.match((await p.exits(2, "deploy", { FILES: "fresh" })).stderr, /without that data/);
      });

      await t.test("shares the data with --yes", async () => {
        await p.ok("scale web=2 --yes");
        assert.deepEqual([await p.versions("db"), await p.versions("web")], [["v1"], ["v1", "v1"]]);
      });
    });

    it("runs a failed post-deploy command again at the next deploy", async (t) => {
      const p = lab.project(t, { services: { web: shell({}, { "x-post-deploy-host-command": "cat note" }) } });
      await p.exits(1, FIRST);
      p.write("note", "it ran");
      assert.match((await p.ok("deploy")).stdout, /it ran/);
      assert.match((await p.ok("deploy")).stdout, /web: skip/);
    });

    it("puts back what was serving when an undo fails, even under failure_action: continue", async (t) => {
      const command = ["sh", "-c", "test ! -e /bad/$$VERSION || exit 1; trap 'exit 0' TERM; sleep 100000 & wait"];
      const deploy = { replicas: 2, update_config: { failure_action: "continue" } };
      const p = lab.project(t, { services: { web: shell({ command, volumes: ["./bad:/bad:ro"] }, deploy) } });
      await p.ok(FIRST);
      await p.ok("deploy", V2);
      p.write("bad/v1", "");
      await p.exits(1, "rollout undo web");
      assert.deepEqual(await p.versions("web"), ["v2", "v2"]);
    });

    it("checks a stack before it takes it over", async (t) => {
      const p = lab.project(t, { services: { db: shell({ volumes: ["/data"] }) } });
      await p.docker("stack", "deploy", "--detach", "--resolve-image=never", "-c", "compose.yaml", p.name);
      const model = { services: { db: shell({ volumes: ["data:/data"] }) }, volumes: { data: null } };
      p.write("compose.yaml", model);

      await t.test("asks before an anonymous volume is lost", async () => {
        assert.match((await p.exits(2, FIRST)).stderr, /keeps \/data in an anonymous volume/);
      });

      await t.test("refuses a network option that binds ports to one address", async () => {
        const driver_opts = { "com.docker.network.bridge.host_binding_ipv4": "127.0.0.1" };
        p.write("compose.yaml", { ...model, networks: { default: { driver_opts } } });
        assert.match((await p.exits(2, `${FIRST} --yes`)).stderr, /cannot honour networks.default.driver_opts/);
      });
    });

    it("runs Kubernetes manifests", async (t) => {
      const p = lab.project(t, undefined, { env: { ORCHESTRATE_GATEWAY_IMAGE: HAPROXY } });
      const k = (status, args, input) => p.exits(status, ["-n", p.name, ...args.split(" ")], {}, { input });
      const volumes = [
        { name: "token", secret: { secretName: "token" } },
        { name: "settings", configMap: { name: "settings" } },
        { name: "scratch", emptyDir: {} },
        { name: "data", persistentVolumeClaim: { claimName: "data" } },
      ];
      const web = {
        image: APP,
        env: env({ ON_TERM: "drain" }),
        envFrom: [{ configMapRef: { name: "settings" } }],
        readinessProbe: { exec: { command: ["wget", "-qO-", "http://127.0.0.1:8080/health"] }, timeoutSeconds: 10 },
        volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/mnt/${name}` })),
      };
      const strategy = { rollingUpdate: { maxSurge: 2, maxUnavailable: 0 } };
      const manifests = (VERSION, more) =>
        yaml(
          object("ConfigMap", "settings", { data: { VERSION } }),
          object("Secret", "token", { stringData: { value: `hush-${VERSION}` } }),
          object("PersistentVolumeClaim", "data", { spec: {} }),
          deployment("web", { ...web, ...more }, { strategy, pod: { volumes, terminationGracePeriodSeconds: 1 } }),
          service("web", { app: "web" }, [{ port: 80, targetPort: 8080, nodePort: 30080 }], "NodePort"),
        );
      const answers = (version) => until(async () => (await lab.get(1, 30080)) === version, `${version} to answer`);

      await t.test("refuses a preStop hook before anything changes", async () => {
        const hooked = manifests("v1", { lifecycle: { preStop: { exec: { command: ["true"] } } } });
        const refused = await k(2, "apply -f - --target swarm", hooked);
        assert.match(refused.stderr, /containers\[0\].lifecycle.preStop cannot be honoured on a Swarm/);
        assert.deepEqual(await p.objects(), []);
      });

      await t.test("reaches the pods through their Service", async () => {
        await k(0, "apply -f - --target swarm", manifests("v1"));
        await answers("v1");
        const inside = `wget -qO- -Y off http://web http://web.${p.name}.svc.cluster.local`;
        assert.equal((await k(0, `exec deployment/web -- ${inside}`)).stdout, "v1v1");
      });

      await t.test("changes nothing at a second apply", async () => {
        assert.match((await k(0, "apply -f -", manifests("v1"))).stdout, /web unchanged\nservice\/web unchanged/);
      });

      await t.test("updates and undoes with the ConfigMap, the Secret and the claim", async () => {
        await p.sh("web", "touch /mnt/data/kept /mnt/scratch/lost");

        await k(0, "apply -f -", manifests("v2"));
        await answers("v2");
        const read = () => p.sh("web", "cd /mnt; cat token/value settings/VERSION; find data scratch -type f");
        assert.equal(await read(), "hush-v2v2data/kept");
        await k(0, "rollout undo deployment/web");
        await answers("v1");
        assert.equal(await read(), "hush-v1v1data/kept");
        assert.match((await k(0, "get pods -l app=web")).stdout, /_web\.1\.\w+ +1\/1 +Running/);
      });

      await t.test("keeps the Secret out of history and the service's spec", async () => {
        const [record] = (await p.objects(["config"])).filter((name) => name.includes(".history."));
        const stored = Buffer.from(JSON.parse(await p.docker("config", "inspect", record))[0].Spec.Data, "base64");
        const history = JSON.stringify((await import("../../src/history/journal.ts")).decode(String(stored), p.name));
        assert.match(history, /VERSION=v2/);
        assert.doesNotMatch(history + JSON.stringify(await p.service("web")), /hush-|aHVzaC/);
      });

      await t.test("deletes all that it made", async () => {
        await k(0, "delete -f -", manifests("v1"));
        assert.deepEqual(await p.objects(), []);
      });
    });

    it("refuses before anything changes", async (t) => {
      const p = lab.project(t, { services: { first: shell(), web: shell({ ports: ["127.0.0.1:8002:80"] }) } });

      await t.test("a port that is bound to one address", async () => {
        assert.match((await p.exits(2, FIRST)).stderr, /Service web: .*127\.0\.0\.1 in ports/);
      });

      await t.test("a deploy from a worker", async () => {
        assert.match((await p.exits(2, FIRST, lab.envOf(2))).stderr, /needs a Swarm manager/);
      });

      assert.deepEqual(await p.objects(), []);

      await t.test("a project that runs as plain containers", async () => {
        p.write("compose.yaml", { services: { web: idle() } });
        await p.compose("up -d");
        assert.match((await p.exits(2, FIRST)).stderr, /runs as plain containers/);
        assert.deepEqual(await p.objects(["service", "config"]), []);
      });
    });

    it("gives the container what the file says", async (t) => {
      const web = shell(
        {
          ...{ user: "65534", group_add: ["7"], working_dir: "/tmp", hostname: "box", read_only: true },
          ...{ extra_hosts: ["far:192.0.2.77"], ulimits: { nofile: 777 }, shm_size: "8m", tmpfs: ["/run:size=1m"] },
          ...{ security_opt: ["no-new-privileges:true"], sysctls: { "net.core.somaxconn": 99 }, entrypoint: [] },
          environment: { FORMAT: "{{ name }} $$HOME", SLOT: "{{.Task.Slot}}" },
          stop_grace_period: "7s",
        },
        { resources: { limits: { cpus: "0.5", memory: "64m" } } },
      );
      const p = lab.project(t, { services: { web } });
      await p.ok(FIRST);

      await t.test("its user, limits, mounts and variables", async () => {
        const script = `echo $(id -u) $(pwd) $(hostname) $(ulimit -n) $(cat /proc/sys/net/core/somaxconn) "$FORMAT" $SLOT
          id -G; grep far /etc/hosts; grep NoNewPrivs /proc/1/status; grep -E ' /(dev/shm|run) ' /proc/mounts`;
        const seen = await p.sh("web", script);
        assert.match(seen, /^65534 \/tmp box 777 99 \{\{ name \}\} \$HOME 1\n.*\b7\b/);
        for (const part of [/192.0.2.77\sfar/, /NoNewPrivs:\s1/, /shm .*size=8192k/, /run .*size=1024k/])
          assert.match(seen, part);
        const { Resources, ContainerSpec } = (await p.service("web")).Spec.TaskTemplate;
        assert.deepEqual(
          [Resources.Limits, ContainerSpec.StopGracePeriod],
          [{ NanoCPUs: 5e8, MemoryBytes: 2 ** 26 }, 7e9],
        );
      });

      await t.test("again after a change with `docker service update`", async () => {
        await p.docker("service", "update", "--detach", "--env-add=BY_HAND=1", `${p.name}_web`);
        assert.match((await p.ok("deploy")).stdout, /last set by `docker stack` or `docker service`/);
        assert.equal(await p.sh("web", "echo ${BY_HAND:-gone}"), "gone");
      });
    });
  });

  it("copes with changes to its nodes", async (t) => {
    const p = lab.project(t, { services: { web: shell({ replicas: 3, update: { delay: "2s" } }) } });
    await p.ok(FIRST);

    await t.test("finishes a rollout during which a worker is lost", async () => {
      const rolling = p.start("deploy", V2);
      await rolling.printed(/runs on/);
      const lost = await p.docker("node", "inspect", "--format={{.ID}}", lab.node(3));
      t.after(() => lab.mend(3));
      await lab.cut(3);
      const { status, output } = await rolling.done;
      assert.equal(status, 0, output);
      await until(
        async () => (await p.tasks("web")).every(({ NodeID }) => NodeID !== lost),
        "the lost node's tasks to move",
      );
      await p.serves("web", ["v2", "v2", "v2"]);
    });

    await t.test("knows of the rollout on a newly promoted manager", async () => {
      await p.docker("node", "promote", lab.node(2));
      t.after(() => lab.docker(1, "node", "demote", lab.node(2)));
      await until(() => lab.docker(2, "node", "ls"), "a second manager");
      assert.match((await p.ok("rollout status web", lab.envOf(2))).stdout, /3 of 3 updated, 3 ready/);
      assert.match((await p.ok("deploy", { ...V2, ...lab.envOf(2) })).stdout, /Nothing to do/);
    });
  });
});

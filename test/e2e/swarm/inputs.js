// Part of swarm.test.js, which starts the Swarm.
import assert from "node:assert/strict";
import { it } from "node:test";
import { daemonSet, deployment, env, job, object, service, statefulSet, yaml } from "../../support/manifests.js";
import { sleeper } from "../../support/namespace.js";
import { APP, HAPROXY } from "../../support/project.js";
import { until } from "../../support/run.js";
import { FIRST, REGISTRY, shell } from "../../support/swarm.js";

export function inputTests(lab) {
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
      const history = await lab.storedHistory(p);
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

    await t.test("names at once all the kinds that it cannot express", async () => {
      const kinds = [
        statefulSet("db", { image: APP }),
        job("seed", { image: APP }),
        object("Pod", "one", { spec: { containers: [{ name: "app", image: APP }] } }),
        object("PersistentVolume", "disk", { spec: { hostPath: { path: "/srv" } } }),
        object("Ingress", "web", {
          apiVersion: "networking.k8s.io/v1",
          spec: { defaultBackend: { service: { name: "web", port: { number: 80 } } } },
        }),
      ];
      const { stderr } = await k(2, "apply -f - --target swarm", yaml(...kinds));
      for (const { kind } of kinds)
        assert.match(stderr, new RegExp(`input:\\d+: kind ${kind} cannot be honoured on a Swarm`));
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

    await t.test("runs a DaemonSet on every node", async () => {
      const agent = yaml(daemonSet("agent", sleeper()));
      await k(0, "apply -f -", agent);
      assert.deepEqual((await p.service("agent")).Spec.Mode, { Global: {} });
      const nodes = (await p.docker("node", "ls", "-q")).split("\n").length;
      assert.match((await k(0, "get ds")).stdout, new RegExp(`agent +${nodes} +${nodes} +${nodes}`));
      await k(0, "delete -f -", agent);
    });

    await t.test("keeps the Secret out of history and the service's spec", async () => {
      const history = await lab.storedHistory(p);
      assert.match(history, /VERSION=v2/);
      assert.doesNotMatch(history + JSON.stringify(await p.service("web")), /hush-|aHVzaC/);
    });

    await t.test("deletes all that it made", async () => {
      await k(0, "delete -f -", manifests("v1"));
      assert.deepEqual(await p.objects(), []);
    });
  });
}

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { answers as answersAt, moreRequests } from "../../support/gateway.js";
import { grpcLoad, grpcServer } from "../../support/grpc.js";
import { send, startLoad } from "../../support/load.js";
import { deployment, env, service, yaml } from "../../support/manifests.js";
import { namespace, podNames, sleeper } from "../../support/namespace.js";
import { APP, freePort } from "../../support/project.js";
import { until } from "../../support/run.js";

const HEALTH = { httpGet: { path: "/health", port: 8080 }, periodSeconds: 60, timeoutSeconds: 10 };
const web = (variables, rest) => ({ image: APP, env: env(variables), readinessProbe: HEALTH, ...rest });

const within = ({ p }, { metadata, ...rest }) => ({ ...rest, metadata: { ...metadata, namespace: p.name } });

describe("a Service", { concurrency: 3 }, () => {
  it("reaches the ready pods of every Deployment that it selects, and loses no request", async (t) => {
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

  it("refuses connections until a pod is ready, and holds them through a rollout's gap", async (t) => {
    const k = namespace(t);
    const nodePort = await freePort();
    const late = "until test -e /tmp/go -o $VERSION != v1; do sleep 0.1; done; exec node /app.js";
    const db = (VERSION) =>
      deployment(
        "db",
        { image: APP, command: ["sh", "-c", late], env: env({ VERSION }) },
        { strategy: { type: "Recreate" } },
      );
    const waiter = {
      name: "wait",
      image: APP,
      command: ["sh", "-c", "until nc db 5432 -e true; do echo refused; sleep 0.2; done"],
    };
    const client = deployment("client", sleeper(), { pod: { initContainers: [waiter] } });
    const dbService = service("db", { app: "db" }, [{ port: 5432, targetPort: 8080, nodePort }], "NodePort");
    const run = k.p.start(`-n ${k.p.name} apply -f -`, {}, { input: yaml(dbService, db("v1"), client) });
    await run.printed(/db: \S+ is ready(.*refused){10}/s);
    assert.deepEqual(await k.p.running("client"), []);
    await k.p.sh("db", "touch /tmp/go");
    assert.equal((await run.done).status, 0);

    const load = startLoad(nodePort, { clients: 4, pauseMs: 20 });
    t.after(load.stop);
    await k.apply(db("v2"));
    await until(() => load.tally.answers.v2);
    assert.deepEqual((await load.stop()).errors, {});

    await k.text("scale deployment/db --replicas 0");
    await until(async () => (await k.sh("deploy/client", "nc db 5432 -e true || echo refused")) === "refused");
  });

  it("sends nothing to a pod that fails its exec probe, or that a killed apply left", async (t) => {
    const k = namespace(t);
    const nodePort = await freePort();
    // Nothing in the image can run a script, or write outside a volume.
    const probe = ["node", "-e", "process.exit(+(!!process.env.SLOW || fs.existsSync('/dev/shm/sick')))"];
    const pods = (variables) =>
      deployment(
        "web",
        web(variables, {
          command: ["node", "-e", "http.createServer((_, r) => r.end(process.env.SLOW ?? os.hostname())).listen(8080)"],
          readinessProbe: { exec: { command: probe }, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 2 },
          securityContext: { readOnlyRootFilesystem: true, runAsUser: 1234 },
          volumeMounts: [{ name: "none", mountPath: "/bin/busybox" }],
        }),
        {
          replicas: 2,
          pod: { terminationGracePeriodSeconds: 0, volumes: [{ name: "none", hostPath: { path: "/dev/null" } }] },
        },
      );
    await k.apply(pods({}), service("web", { app: "web" }, [{ port: 80, targetPort: 8080, nodePort }], "NodePort"));
    const names = podNames(await k.pods());
    const answeredBy = (...pods) => until(async () => String(await answersAt(nodePort)) === String(pods));
    const inFirst = (call) => k.text(["exec", names[0], "--", "node", "-e", `fs.${call}`]);
    assert.deepEqual(await answersAt(nodePort), names);
    await inFirst("writeFileSync('/dev/shm/sick', '')");
    await answeredBy(names[1]);
    // A new process of HAProxy knows nothing of the pods.
    const load = startLoad(nodePort, { clients: 4 });
    t.after(load.stop);
    for (const name of ["a", "b"]) {
      const idle = deployment(name, sleeper(), { replicas: 0, labels: { app: "web", name } });
      assert.match(await k.apply(idle), /web_service: reloaded/);
      await moreRequests(load);
    }
    assert.deepEqual([(await load.stop()).errors, Object.keys(load.tally.answers)], [{}, [names[1]]]);
    await inFirst("rmSync('/dev/shm/sick')");
    await answeredBy(...names);

    const run = k.p.start(`-n ${k.p.name} apply -f -`, {}, { input: yaml(pods({ SLOW: "slow" })) });
    await until(async () => (await k.p.running("web")).length === 3);
    run.signal("SIGKILL");
    await k.p.docker("restart", ...(await k.p.ids("web_service")));
    await answeredBy(...names);
    assert.deepEqual(await answersAt(nodePort, {}, 100), names);

    await k.text("delete service/web deployment/web deployment/a deployment/b");
    assert.equal(await k.p.docker("volume", "ls", "-q", `--filter=name=${k.p.name}`), "");
    assert.equal(await k.p.docker("network", "ls", "-q", `--filter=name=${k.p.name}.web`), "");
  });

  it("sends nothing to a pod that boots after a crash, and takes on one that was not ready when it came", async (t) => {
    const k = namespace(t);
    const nodePort = await freePort();
    const code = `http.createServer((_, r) => r.writeHead(fs.existsSync("/tmp/boots") ? 503 : 200).end(os.hostname())).listen(8080);
      process.on("SIGTERM", () => process.exit())`;
    const slowToNotice = {
      httpGet: { path: "/", port: 8080 },
      periodSeconds: 2,
      timeoutSeconds: 10,
      failureThreshold: 1,
    };
    const pods = (more) =>
      deployment("web", web({}, { command: ["node", "-e", code], readinessProbe: { ...slowToNotice, ...more } }), {
        replicas: 2,
      });
    const everyPod = async () => {
      const names = String(podNames(await k.pods()));
      await until(async () => String(await answersAt(nodePort)) === names);
    };
    await k.apply(pods());
    await k.p.sh("web", "touch /tmp/boots");
    await until(async () => /0\/1/.test(await k.text("get pods")));
    await k.apply(service("web", { app: "web" }, [{ port: 80, targetPort: 8080, nodePort }], "NodePort"));
    await k.p.sh("web", "rm /tmp/boots");
    await everyPod();

    await k.apply(pods({ periodSeconds: 3600 }));
    const [{ Id }] = await k.p.running("web");
    await k.p.docker("stop", Id);
    k.p.write("boots", "");
    await k.p.docker("cp", "boots", `${Id}:/tmp/boots`);
    const load = startLoad(nodePort, { clients: 4 });
    t.after(load.stop);
    await k.p.docker("start", Id);
    await until(() => k.p.docker("exec", Id, "sh", "-c", "nc 127.0.0.1 8080 -e true && echo listens"));
    await moreRequests(load, 1000);
    await k.p.docker("exec", Id, "rm", "/tmp/boots");
    await everyPod();
    assert.deepEqual((await load.stop()).errors, {});
  });

  it("goes back to the pods that serve when a rollout that moved its port, or left its selector, fails", async (t) => {
    const k = namespace(t);
    const nodePort = await freePort();
    const pods = (containerPort, role, variables, progressDeadlineSeconds = 90) => {
      const manifest = deployment("web", web(variables, { ports: [{ name: "http", containerPort }] }), {
        progressDeadlineSeconds,
      });
      manifest.spec.template.metadata.labels = { app: "web", role };
      return manifest;
    };
    await k.apply(
      pods(8080, "front", {}),
      service("web", { role: "front" }, [{ port: 80, targetPort: "http", nodePort }], "NodePort"),
    );
    for (const change of [
      [9090, "front"],
      [8080, "back"],
    ]) {
      assert.doesNotMatch((await k.applying(1, pods(...change, { BROKEN: "1" }, 2))).output, /did not come back/);
      assert.equal(await until(async () => (await send(nodePort)).body), "v1");
    }
    await k.text("rollout undo deployment/web");
    assert.deepEqual(await send(nodePort), { body: "v1" });
  });

  it("drains gRPC call by call, to pods that its health check has passed", async (t) => {
    const k = namespace(t);
    const nodePort = await freePort();
    k.p.write("server.js", grpcServer());
    const server = (VERSION, { BROKEN = "", name, progressDeadlineSeconds = 90 } = {}) =>
      deployment(
        "api",
        web(
          { VERSION, BROKEN, SERVE_GRPC: "1" },
          {
            command: ["node", "/server.js"],
            readinessProbe: { grpc: { port: 8080, service: name }, timeoutSeconds: 10 },
            volumeMounts: [{ name: "code", mountPath: "/server.js", readOnly: true }],
          },
        ),
        { progressDeadlineSeconds, pod: { volumes: [{ name: "code", hostPath: { path: `${k.p.dir}/server.js` } }] } },
      );
    await k.apply(server("v1"), service("api", { app: "api" }, [{ port: 80, targetPort: 8080, nodePort }], "NodePort"));
    const calls = grpcLoad(t, nodePort);
    await until(() => calls.tally.answers.v1);
    for (const fault of [{ BROKEN: "1" }, { name: "it's $(unknown)" }]) {
      const { output } = await k.applying(1, server("bad", { ...fault, progressDeadlineSeconds: 3 }));
      assert.match(output, /readiness probe did not pass/);
    }
    assert.doesNotMatch(await k.apply(server("v2", { name: "test.App" })), /still had/);
    await until(() => calls.tally.answers.v2);
    const { errors, answers } = await calls.stop();
    assert.deepEqual([errors, Object.keys(answers)], [{}, ["v1", "v2"]]);
  });

  it("answers in other namespaces by its full name alone, and leaves a host port to the first that asks", async (t) => {
    const [a, b] = [namespace(t), namespace(t)];
    const port = await freePort();
    const balancer = (name, more) =>
      service(name, { app: "web" }, [{ port, targetPort: 8080, ...more }], "LoadBalancer");
    const pods = (VERSION, options) => deployment("web", web({ VERSION }), options);
    const calls = (k, ...hosts) =>
      k.sh("deploy/web", hosts.map((host) => `wget -qO- ${host}:${port} 2>&- || printf -- -; echo`).join("; "));
    const input = yaml(
      ...[pods("a"), balancer("web"), balancer("admin")].map((one) => within(a, one)),
      ...[pods("b"), balancer("web")].map((one) => within(b, one)),
    );
    const planned = await a.p.ok("apply --dry-run -f -", {}, { input });
    assert.match(planned.stderr, /:\d+: Service admin cannot have host port \d+, which Service web \(.*:\d+\) has/);
    const [, spare] = /which Service web of namespace \w+ \(.*\) has. It is on host port (\d+)/.exec(planned.stderr);

    await a.apply(pods("a"), balancer("web"), balancer("admin"));
    const load = startLoad(port, { clients: 2, pauseMs: 20 });
    t.after(load.stop);
    await b.apply(pods("b"), balancer("web"));
    assert.deepEqual(await send(Number(spare)), { body: "b" });
    assert.deepEqual((await b.table("services"))[1].slice(3, 5), ["<pending>", `${port}:${spare}/TCP`]);
    assert.equal(await calls(a, "web", `web.${b.p.name}`, `web.${b.p.name}.svc.cluster.local`), "a\nb\nb");
    assert.equal(await calls(b, "web", `admin.${a.p.name}.svc`, "admin"), "b\na\n-");

    const moved = balancer("admin", { nodePort: await freePort() });
    assert.match(await a.apply(moved), /admin_service: updated/);
    assert.equal(await calls(b, `admin.${a.p.name}`), "a");

    const [stopped] = await a.p.ids("admin_service");
    await a.p.docker("stop", stopped);
    await b.text("down");
    assert.equal(await a.p.docker("network", "ls", "-q", `--filter=name=${b.p.name}`), "");
    await a.p.docker("start", stopped);
    assert.deepEqual([(await load.stop()).errors, Object.keys(load.tally.answers)], [{}, ["a"]]);
  });

  it("gives a host port to the namespace that is applied first, in a dry run too", async (t) => {
    const [a, b] = [namespace(t), namespace(t)];
    const balancer = service("web", { app: "web" }, [{ port: await freePort(), targetPort: 8080 }], "LoadBalancer");
    const caller = deployment("web", web({ VERSION: `web.${b.p.name}` }));
    const input = yaml(within(a, caller), within(a, balancer), within(b, balancer));
    for (const command of ["apply --dry-run -f -", "apply -f -"])
      assert.match((await a.p.ok(command, {}, { input })).stderr, RegExp(`Service web of namespace ${b.p.name} `));
  });

  it("keeps a client on one pod with sessionAffinity, and loses no request when that pod goes", async (t) => {
    const k = namespace(t);
    const nodePort = await freePort();
    const command = [
      "node",
      "-e",
      "http.createServer((_, r) => r.end(os.hostname())).listen(8080); process.on('SIGTERM', process.exit)",
    ];
    const sticky = service("web", { app: "web" }, [{ port: 80, targetPort: 8080, nodePort }], "NodePort");
    sticky.spec.sessionAffinity = "ClientIP";
    await k.apply(deployment("web", web({}, { command }), { replicas: 2 }), sticky);
    await until(async () => (await answersAt(nodePort)).length === 1);
    const load = startLoad(nodePort, { clients: 4 });
    t.after(load.stop);
    await k.text("rollout restart deployment/web");
    assert.deepEqual((await load.stop()).errors, {});
    assert.equal((await answersAt(nodePort)).length, 1);
  });

  it("has a gateway that `logs` and `exec` can reach", async (t) => {
    const k = namespace(t);
    await k.apply(service("web", { app: "web" }, [{ port: 80 }]));
    await k.exits(0, "logs web_service");
    assert.equal(await k.sh("web_service", "echo inside"), "inside");
  });
});

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, it } from "node:test";
import { LAB_HOME, NO_LAB } from "../../support/engine.js";
import { assertNoneFailed, GATEWAY_IMAGE, load, moreRequests } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { deployment, env, object, service, yaml } from "../../support/manifests.js";
import { namespace, podNames, sleeper } from "../../support/namespace.js";
import { APP, app, freePort, project } from "../../support/project.js";
import { until } from "../../support/run.js";
import { tlsEndpoint } from "../../support/servers.js";

const TOOLS = join(LAB_HOME, "tools/kubernetes/bin");
const SECRET = "hunter2-of-the-test";

/** Starts `port-forward` on any free port, and resolves with that. */
async function forward(p, words, variables) {
  const command = p.start(words, variables);
  const [line] = await once(command.child.stdout, "data");
  const port = Number(/^Forwarding from 127\.0\.0\.1:(\d+) ->/.exec(line)?.[1] ?? assert.fail(line));
  return { command, port };
}

describe("kubectl's words", { concurrency: true }, () => {
  it("apply, update and undo a Kustomize overlay", {
    skip: !existsSync(TOOLS) && "needs the lab's kustomize",
  }, async (t) => {
    const k = namespace(t);
    const tools = { PATH: `${TOOLS}:${process.env.PATH}` };
    const envFrom = [{ configMapRef: { name: "settings" } }, { secretRef: { name: "db" } }];
    k.p.write("base/web.yaml", yaml(deployment("web", sleeper({ envFrom }))));
    k.p.write("base/kustomization.yaml", { resources: ["web.yaml"] });
    const overlay = (colour) =>
      k.p.write("live/kustomization.yaml", {
        resources: ["../base"],
        namePrefix: "live-",
        configMapGenerator: [{ name: "settings", literals: [`COLOUR=${colour}`] }],
        secretGenerator: [{ name: "db", literals: [`PASSWORD=${SECRET}-${colour}`] }],
      });
    const seen = () => k.sh("deploy/live-web", "echo $COLOUR $PASSWORD");

    overlay("red");
    assert.match(await k.text("apply -k live", tools), /deployment.apps\/live-web created/);
    assert.equal(await k.text("diff -k live", tools), "");
    overlay("blue");
    const { output } = await k.exits(1, "diff -k live", tools);
    assert.match(output, /^\+ {2}COLOUR: blue$/m);
    assert.match(output, /^\+ {2}PASSWORD: "<hidden: new value>"$/m);
    assert.doesNotMatch(output, new RegExp(`${SECRET}|${btoa(SECRET).slice(0, 12)}`));
    await k.text("apply -k live", tools);
    assert.equal(await seen(), `blue ${SECRET}-blue`);
    await k.text("rollout undo deployment/live-web");
    assert.equal(await seen(), `red ${SECRET}-red`);

    k.p.write("live/kustomization.yaml", { resources: ["../none"] });
    assert.match((await k.exits(2, "diff -k live", tools)).stderr, /`kustomize build live` failed:\n.*none/);
    overlay("blue");
    await k.text("delete -k live", tools);
    assert.deepEqual(await k.p.containers(), []);
  });

  it("read a Deployment, replace one pod under load, and delete its namespace", async (t) => {
    const k = namespace(t);
    const { p } = k;
    const nodePort = await freePort();
    const web = {
      image: APP,
      ports: [{ name: "http", containerPort: 8080 }],
      env: env({ API_TOKEN: SECRET }),
      readinessProbe: { httpGet: { path: "/health", port: "http" } },
      volumeMounts: [{ name: "data", mountPath: "/data", readOnly: true }],
    };
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    p.write(
      "app.yaml",
      yaml(
        object("PersistentVolumeClaim", "data", { spec: {} }),
        deployment("web", web, { replicas: 2, pod: { volumes } }),
        service("web", { app: "web" }, [{ port: 80, targetPort: "http", nodePort }], "NodePort"),
      ),
    );
    const waiting = k.text("wait --for=create --for=condition=Available deploy/web --timeout=2m");
    await k.text("apply -f app.yaml");
    assert.equal(await waiting, "deployment.apps/web condition met");
    assert.equal(await k.text("rollout status -f app.yaml"), 'deployment "web" successfully rolled out');

    const all = await k.text("get deploy,rs,pods,svc,pvc -o json");
    const [owner, set, pod, other, front, claim] = JSON.parse(all).items;
    assert.deepEqual([owner.status.readyReplicas, set.status.readyReplicas], [2, 2]);
    assert.deepEqual([pod.status.phase, pod.metadata.ownerReferences[0].name], ["Running", set.metadata.name]);
    assert.deepEqual([front.status, claim.status], [{ loadBalancer: {} }, { phase: "Bound" }]);
    assert.doesNotMatch(JSON.stringify([set, pod]), new RegExp(SECRET));
    const [doomed, spared] = [pod.metadata.name, other.metadata.name];
    const everywhere = await k.text(["get", "pods", "-A", "-l", "app in (web,db)", "--show-labels"]);
    assert.match(everywhere, new RegExp(`^${p.name} +${doomed} .* app=web,pod-template-hash=`, "m"));

    const watch = p.start(`-n ${p.name} get pods -w`);
    await watch.printed(new RegExp(doomed));
    const { command, port } = await forward(p, `-n ${p.name} port-forward pod/${doomed} :http`);
    // The first answer comes while the connection stays open. The second has no length, and ends with it.
    const plain = connect(port, "127.0.0.1");
    plain.write("HEAD / HTTP/1.1\r\nHost: web\r\n\r\n");
    await once(plain, "readable", { signal: AbortSignal.timeout(30_000) });
    plain.write("GET / HTTP/1.0\r\n\r\n");
    assert.match(await text(plain), /\r\n\r\nv1$/);
    const traffic = await load(t, nodePort);
    assert.match(await k.text(`delete pod ${doomed}`), new RegExp(`pod/${doomed} deleted`));
    await moreRequests(traffic, 20);
    await assertNoneFailed(traffic);
    const names = podNames(await k.pods());
    assert.deepEqual([names.length, names.includes(doomed), names.includes(spared)], [2, false, true]);
    await watch.printed(new RegExp(`${doomed} .*Terminating`));
    watch.signal("SIGINT");
    await send(port);
    assert.match((await command.done).stderr, /no longer runs/);
    assert.match(await k.text("get events"), /ScalingReplicaSet +deployment\/web/);

    assert.match((await k.exits(2, "delete statefulset web")).stderr, /no StatefulSet named web/);
    assert.match((await k.exits(2, "delete pods")).stderr, /Name the pods/);
    assert.match(await k.text(`delete namespace ${p.name}`), /deleted/);
    assert.deepEqual(await p.containers(), []);
    assert.equal(await p.docker("volume", "ls", "-q", `--filter=name=${p.name}_data`), `${p.name}_data`);
    await k.exits(2, `get namespace ${p.name}`);
  });

  it("create objects from flags, and change them in place", async (t) => {
    const k = namespace(t);
    const manifest = await k.text(`create secret generic db --from-literal=pass=${SECRET} --dry-run=client -o yaml`);
    await k.exits(0, "apply -f -", {}, { input: manifest });
    await k.text(["patch", "secret", "db", "-p", '{"stringData": {"user": "ann"}}']);
    const script = "echo says $DB_USER $DB_PASS; trap 'exit 0' TERM; sleep 100000 & wait";
    await k.text(["create", "deployment", "web", `--image=${APP}`, "--replicas=0", "--", "sh", "-c", script]);
    await k.text("set env deployment/web --from=secret/db --prefix=DB_");
    const patch = (status, type, change) => k.exits(status, ["patch", "deploy", "web", `--type=${type}`, "-p", change]);
    assert.match((await patch(2, "merge", "spec: {replica: 1}")).stderr, /Did you mean replicas/);
    await patch(0, "json", '[{"op": "replace", "path": "/spec/replicas", "value": 1}]');
    assert.match(await k.text("logs -l app=web --all-containers"), /^web-\S+\/app \| says ann <hidden>$/);
    const late = await k.exits(1, "wait --for=jsonpath={.status.readyReplicas}=2 deploy/web --timeout=0");
    assert.match(late.stderr, /Timed out.*\n.*readyReplicas has another value/);
    assert.match(await k.text("delete all,secrets -l app=web"), /deployment.apps\/web deleted/);
    assert.equal(await k.text("get all,secrets -o name"), "secret/db");
  });

  it("work on a Compose project, on a remote engine too", { skip: NO_LAB }, async (t) => {
    const p = project(
      t,
      { services: { web: app({ replicas: 1 }) } },
      { env: { ORCHESTRATE_GATEWAY_IMAGE: GATEWAY_IMAGE } },
    );
    await p.ok("deploy");
    const [host, ...files] = (await tlsEndpoint(t)).split(",");
    const [ca, cert, key] = files.map((entry) => entry.split("=")[1]);
    const remote = `--${host} --tlsverify --tlscacert=${ca} --tlscert=${cert} --tlskey=${key}`;
    const { command, port } = await forward(p, `${remote} port-forward web :8080`);
    assert.deepEqual(await send(port), { body: "v1" });
    await p.ok("set env web VERSION=v$2 BROKEN-");
    assert.deepEqual(await send(port), { body: "v$2" });
    command.signal("SIGKILL");
    const helpers = () => p.docker("ps", "-aq", `--filter=label=docker-orchestrate.tunnel=${p.name}`);
    await until(async () => (await helpers()) === "", "the helper to go");

    const [before] = await p.ids();
    await p.ok("rollout restart deployment");
    const [pod] = (await p.json("get pods -o json")).items;
    assert.deepEqual([pod.status, pod.id === before, pod.metadata], ["Running", false, undefined]);
    await p.ok(`delete pod ${pod.name}`);
    assert.notDeepEqual(await p.ids(), [pod.id]);
    const ready = await p.ok("wait --for=condition=Ready pods -l com.docker.compose.service=web");
    assert.equal(ready.stdout, `pod/${pod.name} condition met\n`);
    assert.match((await p.exits(2, `delete namespace ${p.name}`)).stderr, /is a Compose project/);
  });
});

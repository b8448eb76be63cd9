import assert from "node:assert/strict";
import { test } from "node:test";
import { respelled } from "../../src/cli/kubectl.ts";
import { writeObjects } from "../../src/history/objects.ts";
import { withFollowingObjects } from "../../src/kinds/all.ts";
import { byNamespace, ignoredText, readBundle } from "../../src/kinds/bundle.ts";
import { serviceWorkload, withNodePorts } from "../../src/kinds/network/service.ts";
import { SECRET } from "../../src/kinds/stored/secret.ts";
import { deploymentWorkload } from "../../src/kinds/workloads/deployment.ts";
import { withSettingsOf } from "../../src/model/workload.ts";
import { planRollout } from "../../src/plan/batches.ts";
import { choosePolicy } from "../../src/plan/policy.ts";
import { readText } from "../../src/sources/kubernetes/files.ts";
import { amountOf } from "../../src/sources/kubernetes/shape.ts";
import { expand } from "../../src/sources/kubernetes/values.ts";
import { deployment, env, job, object, service, statefulSet, yaml } from "../support/manifests.js";
import { stored } from "../support/plans.js";

const read = (text) => readBundle([{ file: "app.yaml", text }]);
const located = (manifest) => read(typeof manifest === "string" ? manifest : yaml(manifest)).objects[0];
const workload = (manifest) => deploymentWorkload(located(manifest), "shop", "tools");
const web = (container, options) => deployment("web", { image: "web:1", ...container }, options);
const rolling = (maxSurge, maxUnavailable) => ({ strategy: { rollingUpdate: { maxSurge, maxUnavailable } } });

/** Every step that a manifest goes through before the engine is asked anything. */
function translate(text) {
  for (const object of read(text).objects) {
    if (object.manifest.kind === "Deployment") deploymentWorkload(object, "shop", "tools");
    else if (object.manifest.kind === "Service") serviceWorkload(object, "shop", [workload(web())], "tools");
    else stored(object);
  }
}

// The first four are the examples on the Deployments page of Kubernetes' documentation.
for (const [why, count, options, most, fewest] of [
  ["the defaults with 3 replicas", 3, {}, 4, 3],
  ["the defaults with 4 replicas", 4, {}, 5, 3],
  ["30% each", 10, rolling("30%", "30%"), 13, 7],
  ["a surge of 3 and 2 unavailable", 10, rolling(3, 2), 13, 8],
  ["1 each", 3, rolling(1, 1), 4, 2],
  ["the defaults round up and down", 10, {}, 13, 8],
  ["the defaults with one replica", 1, {}, 2, 1],
  ["no surge", 4, rolling(0, 2), 4, 2],
  ["percentages that both round to nothing", 2, rolling("0%", "10%"), 2, 1],
  ["a percentage that floating point would round up", 100, rolling("7%", 0), 107, 100],
  ["a surge beyond the count", 2, rolling("300%", 0), 4, 2],
  ["Recreate", 3, { strategy: { type: "Recreate" } }, 3, 0],
]) {
  test(`limits: ${why}`, () => {
    const { policy } = choosePolicy(workload(web({}, options)), { count });
    const old = { live: true, ready: true, proven: true, stale: "image", createdAt: 0, volumes: [] };
    const replicas = Array.from({ length: count }, (_, n) => ({ ...old, id: `r${n}`, name: `r${n}`, number: n + 1 }));
    const { batches } = planRollout({ replicas, count, policy });
    const early = (moves) => moves.filter(({ stopFirst }) => stopFirst).length;
    assert.equal(batches.flat().length, count);
    assert.equal(Math.max(...batches.map((moves) => count - early(moves) + moves.length)), most);
    assert.equal(Math.min(...batches.map((moves) => count - early(moves))), fewest);
  });
}

test("data and host ports override only the default limits", () => {
  const order = (manifest, data) => choosePolicy(workload(manifest), { count: 1, data }).order;
  const hostPort = { ports: [{ containerPort: 80, hostPort: 80 }] };
  assert.equal(order(web(), "the claim db"), "stop-first");
  assert.equal(order(web({}, rolling("25%", "25%")), "the claim db"), "stop-first");
  assert.equal(order(web({}, rolling(1, 0)), "the claim db"), "start-first");
  assert.equal(order(web(hostPort)), "stop-first");
  assert.throws(() => order(web(hostPort, rolling(1, 0))), /lets no pod be missing, but port 80/);
});

for (const [apiVersion, limit, history, deadline, needsSelector] of [
  ["apps/v1", "25%", 10, 600, true],
  ["apps/v1beta2", "25%", 10, 600, true],
  ["apps/v1beta1", "25%", 2, 600, false],
  ["extensions/v1beta1", 1, 2 ** 31 - 1, 2 ** 31 - 1, false],
]) {
  test(`the defaults of ${apiVersion}`, () => {
    const { strategy, historyLimit, pod } = workload({ ...web({}, { progressDeadlineSeconds: null }), apiVersion });
    const { maxSurge, maxUnavailable } = strategy.limits;
    assert.deepEqual(
      [maxSurge, maxUnavailable, historyLimit, pod.deadlineMs],
      [limit, limit, history, deadline * 1000],
    );
    const bare = () => workload({ ...web({}, { selector: null }), apiVersion });
    if (needsSelector) assert.throws(bare, /spec.selector is missing/);
    else assert.equal(bare().name, "web");
  });
}

test("only a change to the template makes another replica set", () => {
  const hash = (...args) => workload(web(...args)).pod.hash;
  assert.equal(hash({}, { replicas: 9, minReadySeconds: 3, paused: true, ...rolling(2, 2) }), hash());
  assert.equal(hash({ imagePullPolicy: "IfNotPresent", resources: {} }, { pod: { restartPolicy: "Always" } }), hash());
  const annotated = web();
  annotated.spec.template.metadata.annotations = { checksum: "1" };
  const others = [hash({ image: "web:2" }), hash({ env: env({ A: "1" }) }), hash({}, { pod: { hostname: "a" } })];
  assert.equal(new Set([hash(), workload(annotated).pod.hash, ...others]).size, 5);
});

test("the pull policy follows the tag", () => {
  const images = ["web", "web:latest", "host:5000/web", "web:1", "web:latest-alpine", `web@sha256:${"0".repeat(64)}`];
  assert.deepEqual(
    images.map((image) => workload(web({ image })).definition.pull_policy),
    ["always", "always", "always", "missing", "missing", "missing"],
  );
});

test("variables expand as in Kubernetes", () => {
  const variables = new Map(Object.entries({ A: "1", B: "$(A)", EMPTY: "" }));
  const cases = {
    "$(A)-$(A)": "1-1",
    "$(B)": "$(A)",
    "$$(A)": "$(A)",
    "$$$(A)": "$1",
    "$(C)": "$(C)",
    "[$(EMPTY)]": "[]",
    "$A ${A} $(A": "$A ${A} $(A",
  };
  for (const [text, expected] of Object.entries(cases)) assert.equal(expand(text, variables), expected);
});

test("a variable can come from the pod's resources and labels", () => {
  const limit = (resource, divisor) => ({ name: resource, valueFrom: { resourceFieldRef: { resource, divisor } } });
  const label = { name: "app", valueFrom: { fieldRef: { fieldPath: "metadata.labels['app']" } } };
  const container = {
    resources: { limits: { cpu: "250m", memory: "1Gi" } },
    env: [limit("limits.cpu"), limit("requests.memory", "1Mi"), label],
  };
  assert.deepEqual(workload(web(container)).definition.environment, {
    "limits.cpu": "1",
    "requests.memory": "1024",
    app: "web",
  });
});

test("a quantity is read with any of Kubernetes' suffixes", () => {
  const cases = {
    "500m": 0.5,
    0.1: 0.1,
    "128Mi": 2 ** 27,
    "1.5Gi": 1.5 * 2 ** 30,
    "129M": 129e6,
    "129e6": 129e6,
    "1k": 1000,
    "2E": 2e18,
    "1GB": Number.NaN,
    "-1": Number.NaN,
  };
  for (const [text, amount] of Object.entries(cases)) assert.equal(amountOf(text), amount, text);
});

const pod = (spec) => web({}, { pod: spec });
const webService = (spec) =>
  object("Service", "web", { spec: { selector: { app: "web" }, ports: [{ port: 80 }], ...spec } });

// The error must name the line on which the given text stands.
for (const [manifest, line, complaint] of [
  [
    web({ imagePullPolcy: "Never" }),
    "imagePullPolcy",
    /containers\[0\].imagePullPolcy is not a known field.*imagePullPolicy/,
  ],
  [web({}, { replica: 2 }), "replica:", /spec.replica is not a known field.*replicas/],
  [web({}, { replicas: "2" }), "replicas", /spec.replicas must be a whole number/],
  [web({ env: env({ PORT: 80 }) }), "value:", /env\[0\].value must be text.*quotes/],
  [web({ image: undefined }), "name: app", /containers\[0\].image is missing/],
  [web({}, { selector: { matchLabels: { app: "other" } } }), "selector", /does not match the labels/],
  [
    web({}, { selector: { matchExpressions: [{ key: "app", operator: "NotIn", values: ["web"] }] } }),
    "selector",
    /does not match/,
  ],
  [web({}, rolling(0, "0%")), "maxUnavailable", /cannot be 0 when maxSurge is 0/],
  [web({}, { minReadySeconds: 90 }), "progressDeadline", /greater than minReadySeconds/],
  [web({ readinessProbe: { grpc: { port: "rpc" } } }), "port:", /grpc.port must be a whole number/],
  [pod({ restartPolicy: "Never" }), "restartPolicy", /must be Always/],
  [job("seed", { image: "seed" }, { pod: { restartPolicy: "Always" } }), "restartPolicy", /must be Never or OnFailure/],
  [job("seed", { image: "seed" }, { podFailurePolicy: { rules: [{}] } }), "podFailurePolicy", /against backoffLimit/],
  [statefulSet("db", { image: "db" }, { ordinals: { start: 1 } }), "start", /ordinals begin at 0/],
  [object("PersistentVolume", "pv", { spec: { nfs: {} } }), "nfs", /is a hostPath or local/],
  [object("Pod", "one", { spec: { containers: [] } }), "containers", /^\S+ spec.containers is empty/],
  [web({ readinessProbe: { httpGet: { port: "http" } } }), "port:", /names no port/],
  [web({ livenessProbe: { httpGt: {} } }), "httpGt", /not a known field/],
  [web({ volumeMounts: [{ name: "data", mountPath: "/d" }] }), "name: data", /names no volume/],
  [web({ volumeMounts: [{ name: "data", mountPath: "/d", subPath: "a/../.." }] }), "subPath", /relative path/],
  [web({ resources: { limits: { "nvidia.com/gpu": 1 } } }), "gpu", /cannot be honoured/],
  [web({ resources: { limits: { memory: "512m" } } }), "memory", /below 6Mi/],
  [web({ securityContext: { runAsNonRoot: true, runAsUser: 0 } }), "securityContext", /runAsUser is 0/],
  [pod({ runtimeClassName: "gvisor" }), "runtimeClassName", /cannot be honoured/],
  [pod({ securityContext: { seccompProfile: { type: "Localhost" } } }), "type:", /cannot be Localhost/],
  [pod({ volumes: [{ name: "data", nfs: {} }] }), "nfs", /volumes\[0\].nfs cannot be honoured/],
  [{ ...web(), apiVersion: "v1" }, "apiVersion", /must be apps\/v1/],
  [{ ...web(), kind: "Deploymnet" }, "kind", /Did you mean Deployment/],
  [object("ReplicationController", "db"), "kind", /ReplicationController cannot be honoured/],
  [object("NetworkPolicy", "deny"), "kind", /would protect nothing/],
  [webService({ loadBalancerSourceRanges: ["10.0.0.0/8"] }), "SourceRanges", /open to every client/],
  [webService({ ports: [{ port: 53, protocol: "UDP" }] }), "protocol", /only TCP/],
  [webService({ ports: [{ port: 80, nodePort: 30080 }] }), "nodePort", /needs the type/],
  [webService({ ports: [{ port: 80, targetPort: "http" }] }), "targetPort", /names no port of deployment web/],
  [object("Secret", "db", { data: { password: "hunter2!" } }), "password", /data.password is not base64/],
  ["kind: Secret\nstringData:\n  password: |hunter2\n", "hunter2", /not valid YAML/],
  ["kind: Secret\nstringData:\n  password: *hunter2\n", "hunter2", /alias has no anchor/],
  ["kind: Service\nspec: {}\nkind: Secret\n", "Secret", /kind is given twice/],
  ["a: &a [*a]\n", "a", /alias has no anchor/],
  ["image: {{ .Values.image }}\n", "image", /not rendered/],
]) {
  test(`refused: ${complaint.source}`, () => {
    const text = typeof manifest === "string" ? manifest : `# first\n---\n${yaml(manifest)}`;
    const number = text.split("\n").findIndex((each) => each.includes(line)) + 1;
    assert.throws(
      () => translate(text),
      ({ kind, message, hint }) => {
        assert.match(`${message} ${hint}`, complaint);
        assert.ok(message.startsWith(`app.yaml:${number}: `) && !message.includes("hunter2"), message);
        return kind === "refused";
      },
    );
  });
}

test("everything that is refused is named at once, each with its line", () => {
  const hostIp = { name: "IP", valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } };
  const fromFile = { name: "KEY", valueFrom: { fileKeyRef: { key: "a" } } };
  const text = yaml(
    web({ env: [hostIp], resources: { limits: { memory: "1m" } } }, { pod: { runtimeClassName: "gvisor" } }),
    object("NetworkPolicy", "deny"),
    deployment("api", { image: "api", imagePullPolcy: "Never", tty: "yes" }),
    deployment("worker", { image: "worker", env: [fromFile] }),
  );
  const lineOf = (word) => text.split("\n").findIndex((line) => line.includes(word)) + 1;
  const words = ["runtimeClassName", "hostIP", "memory", "NetworkPolicy", "imagePullPolcy", "tty", "fileKeyRef"];
  assert.throws(
    () =>
      readBundle([
        { file: "app.yaml", text },
        { file: "other.yaml", text: "kind: [" },
      ]),
    ({ message }) => {
      assert.match(message, /^8 things are refused/);
      assert.deepEqual(message.match(/\w+\.yaml:\d+/g), [
        ...words.map((word) => `app.yaml:${lineOf(word)}`),
        "other.yaml:1",
      ]);
      return true;
    },
  );
});

test("aliases and nesting beyond the limits are refused without being expanded", () => {
  const bomb = (entry) =>
    ["l0: &l0 {a: lol}", ...Array.from({ length: 40 }, (_, n) => `l${n + 1}: &l${n + 1} ${entry(`*l${n}`)}`)].join(
      "\n",
    );
  assert.throws(() => read(bomb((alias) => `[${alias}, ${alias}]`)), /aliases expand to more than 10 MB/);
  assert.throws(() => read(bomb((alias) => `{<<: [${alias}, ${alias}]}`)), /aliases expand to more than 10 MB/);
  assert.throws(() => read(`a: &a ${"x".repeat(2 ** 20)}\nb: [${"*a,".repeat(11)}]`), /aliases expand/);
  assert.throws(() => read("[".repeat(100_000)), { kind: "refused" });
});

test("endless input is refused at 10 MB", async () => {
  const endless = async function* () {
    for (;;) yield Buffer.alloc(2 ** 20);
  };
  await assert.rejects(readText("input", endless()), /input is larger than 10 MB/);
});

test("other YAML and JSON spellings of a manifest give the same workload", async () => {
  const manifest = web(
    { args: ["one\ntwo\n", "2024-01-02", "12:30"], tty: true },
    { pod: { volumes: [{ name: "c", configMap: { name: "c", defaultMode: 0o644 } }] } },
  );
  const plain = yaml(manifest);
  const spellings = [
    plain.replaceAll("\n", "\r\n"),
    `\ufeff${plain}`,
    `---\n# nothing\n---\n${plain}...\n`,
    JSON.stringify(manifest, undefined, "\t"),
    JSON.stringify({ apiVersion: "v1", kind: "List", items: [manifest] }),
    plain
      .replace("tty: true", "tty: yes")
      .replace("420", "0644")
      .replace(/"(2024-01-02|12:30)"/g, "$1"),
    plain.replace("matchLabels:", "matchLabels: &labels").replace(/ labels:\n +app: web/, " labels: {<<: *labels}"),
    `${plain.replace("metadata:\n", "metadata:\n  creationTimestamp: null\n  uid: abc\n")}status: {replicas: 1}\n`,
  ];
  for (const spelling of spellings) {
    assert.notEqual(spelling, plain);
    assert.deepEqual(workload((await readText("app.yaml", [Buffer.from(spelling)])).text), workload(plain));
  }
});

test("what needs a cluster is named once", () => {
  const picky = { pod: { tolerations: [{ operator: "Exists" }], affinity: {}, schedulerName: "default-scheduler" } };
  const bundle = read(yaml(web({}, picky), object("Role", "web"), deployment("api", { image: "api:1" }, picky)));
  assert.match(ignoredText(bundle), /:\n {2}tolerations \(app.yaml:\d+, app.yaml:\d+\)\n {2}Role \(app.yaml:\d+\)$/);
});

test("the namespace is the one asked for, else the manifest's, else default", () => {
  const { objects } = read(yaml(web(), { ...web(), metadata: { name: "web", namespace: "shop" } }));
  assert.deepEqual([...byNamespace(objects).keys()], ["default", "shop"]);
  assert.deepEqual([...byNamespace(objects.slice(1), "other").keys()], ["other"]);
  assert.throws(() => byNamespace(objects, "other"), /repeats Deployment web of app.yaml:1/);
});

test("a Secret is shown without its values, in a form that cannot overwrite them", async () => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2" };
  const secret = {
    ...object("Secret", "db", { stringData: { a: "hunter2" }, immutable: true }),
    metadata: { name: "db", annotations },
  };
  const before = stored(located(secret));
  const entries = {};
  const records = {
    list: async (kind) => entries[kind] ?? [],
    create: async (kind, _, data) => (entries[kind] = [{ data }]),
  };
  await writeObjects(records, { "Secret/db": before });
  const [{ manifest }] = await SECRET.viewer.list({ session: { project: "shop", locking: { records } } });
  const shown = yaml(manifest);
  assert.doesNotMatch(shown, new RegExp(`hunter2|${btoa("hunter2")}`));
  assert.throws(() => translate(shown), /data.a is not base64/);
});

test("an immutable Secret cannot change", () => {
  const secret = (a) => located(object("Secret", "db", { stringData: { a }, immutable: true }));
  assert.throws(() => stored(secret("other"), stored(secret("hunter2"))), /is immutable/);
});

test("a Service gets a free node port, and keeps it when it is applied again", () => {
  const wanted = service("web", { app: "web" }, [{ port: 80 }], "NodePort");
  const portOf = ({ spec }) => spec.ports[0].nodePort;
  const first = withNodePorts(wanted, undefined, "shop", new Set());
  assert.ok(portOf(first) >= 30000 && portOf(first) <= 32767);
  assert.notEqual(portOf(withNodePorts(wanted, undefined, "shop", new Set([portOf(first)]))), portOf(first));
  assert.equal(portOf(withNodePorts(wanted, first, "shop", new Set([portOf(first)]))), portOf(first));
});

test("kubectl's spellings of flags become ours", () => {
  const cases = {
    "-n logs logs -f web": "-n logs logs --follow web",
    "-f compose.yaml logs web": "-f compose.yaml logs web",
    "apply --filename=a -n=x --dry-run=client": "apply --file=a -nx --dry-run",
    "exec web -- logs -f --filename": "exec web -- logs -f --filename",
  };
  for (const [typed, meant] of Object.entries(cases)) assert.equal(respelled(typed.split(" ")).join(" "), meant);
});

function undoneDeployment() {
  const version = (containerPort, spec) => workload(web({ ports: [{ name: "http", containerPort }] }, spec));
  const [old, current] = [version(8080), version(9090, { revisionHistoryLimit: 1, ...rolling(2, 0) })];
  return { old, current, undone: withSettingsOf(current, old) };
}

test("an undo takes back only the template", () => {
  const { old, undone } = undoneDeployment();
  assert.deepEqual([undone.pod.hash, undone.historyLimit, undone.strategy.limits.maxSurge], [old.pod.hash, 1, 2]);
});

test("a Service follows the undo or deletion of its Deployment", () => {
  const { current, undone } = undoneDeployment();
  const gateway = serviceWorkload(
    located(webService({ ports: [{ port: 80, targetPort: "http" }] })),
    "shop",
    [current],
    "tools",
  );
  const record = (workload) => ({
    current: 1,
    state: "complete",
    revisions: [{ number: 1, outcome: "complete", workload }],
  });
  const session = {
    project: "shop",
    target: {},
    store: { history: { services: { web: record(current), web_service: record(gateway) } } },
  };
  const added = (request) =>
    withFollowingObjects(session, { goals: [], removals: {}, ...request }).goals.filter(
      ({ workload }) => workload.fronts,
    );
  assert.deepEqual(added({ goals: [{ workload: current }] }), []);
  assert.match(JSON.stringify(added({ goals: [{ workload: undone }] })), /web_pods\.shop\.web_service-gateway:8080/);
  assert.deepEqual(added({ removals: { web: "deleted" } })[0].workload.fronts, []);
});

// The tables say what we do. Where the lab has the real kubectl, it must do the same.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, it } from "node:test";
import { parseForward } from "../../src/cli/commands/port-forward.ts";
import { respelled } from "../../src/cli/kubectl.ts";
import { podName, wantedIn } from "../../src/cli/words.ts";
import { parseExpectation } from "../../src/commands/objects/wait.ts";
import {
  generateConfigMap,
  generateDeployment,
  generateSecret,
} from "../../src/sources/kubernetes/kubectl/generate.ts";
import { compileTemplate } from "../../src/sources/kubernetes/kubectl/jsonpath.ts";
import { patched } from "../../src/sources/kubernetes/kubectl/patch.ts";
import {
  hasFields,
  hasLabels,
  parseFieldSelector,
  parseLabelSelector,
} from "../../src/sources/kubernetes/kubectl/selectors.ts";
import { parseVariableChange, withVariableChanges } from "../../src/sources/kubernetes/kubectl/variables.ts";
import { LAB_HOME } from "../support/engine.js";
import { deployment, env } from "../support/manifests.js";
import { expectStatus, run } from "../support/run.js";

const KUBECTL = join(LAB_HOME, "tools/kubernetes/bin/kubectl");
const real = { skip: !existsSync(KUBECTL) && "needs the lab's kubectl" };
const kubectl = async (args, options) =>
  expectStatus(await run(KUBECTL, args, { env: { KUBECONFIG: "/dev/null" }, ...options }), 0).stdout;
const local = (object, ...args) => kubectl([...args, "--local", "-f", "-"], { input: JSON.stringify(object) });

/** Without what is undefined, and the empty fields that Go writes. */
const plain = (data) =>
  JSON.parse(typeof data === "string" ? data : JSON.stringify(data), (_, value) =>
    value === null || JSON.stringify(value) === "{}" ? undefined : value,
  );

const WEB = deployment(
  "web",
  [
    { image: "a:1", env: env({ A: "1", B: "2" }), args: ["x", "y"], ports: [{ containerPort: 80, name: "http" }] },
    { name: "side-car", image: "b:1", ports: [{ containerPort: 9000 }] },
  ],
  { labels: { "app.kubernetes.io/name": "web", "my-tier": "a b" }, replicas: 2 },
);

describe("a JSONPath template", () => {
  const C = ".spec.template.spec.containers";
  const cases = [
    ["{.metadata.name} has {$.spec.replicas}", "web has 2"],
    ["{.nothing.here}", ""],
    [`{${C}[*].image}`, "a:1 b:1"],
    [`{${C}[-1:].name}{${C}[0,1].image}`, "side-cara:1 b:1"],
    [`{${C}[0]['name','image']}`, "app a:1"],
    [`{${C}[0].args} {${C}[0].env[0]}`, '["x","y"] {"name":"A","value":"1"}'],
    ["{..containerPort}", "80 9000"],
    [String.raw`{.spec.selector.matchLabels.app\.kubernetes\.io/name}`, "web"],
    [String.raw`{.spec.selector.matchLabels['app\.kubernetes\.io/name']}`, "web"],
    ["{.spec.selector.matchLabels.my-tier}", "a b"],
    [`{${C}[?(@.name=="side-car")].image}{${C}[?(@.name == 'app')].image}`, "b:1a:1"],
    [`{${C}[?(@.args)].name}`, "app"],
    [`{${C}[*].ports[?(@.containerPort>80)].containerPort}`, "9000"],
    [`{${C}[*].ports[?(@.name!="grpc")].containerPort}`, "80"],
    [`{range ${C}[*]}{.name}{"\\t"}{range .env[*]}{.name}={.value},{end}{'\\n'}{end}`, "app\tA=1,B=2,\nside-car\t\n"],
    [`{range ${C}[0].args[*]}[{@}]{end}{"}"}`, "[x][y]}"],
  ];
  it("prints what it finds", async () => {
    for (const [template, text] of cases) assert.equal((await compileTemplate(template))(WEB), text, template);
  });
  it("prints what kubectl prints", real, async () => {
    const template = cases.map(([one]) => one).join("|");
    assert.equal(
      await local(WEB, "annotate", "a=b", `-o=jsonpath=${template}`),
      cases.map(([, text]) => text).join("|"),
    );
  });
  it("is refused with the cause", async () => {
    const bad = {
      "{.a": /not closed/,
      "{end}": /has no \{range\}/,
      "{items}": /needs a dot/,
      "{.a[}": /cannot be read from "\["/,
      "{.a[?(process.exit())]}": /is not valid/,
      [`{${C}[2].name}`]: /item \[2\] of a list of 2/,
    };
    for (const [template, error] of Object.entries(bad))
      await assert.rejects(async () => (await compileTemplate(template))(WEB), error, template);
  });
});

describe("a patch", () => {
  const pod = (spec) => ({ spec: { template: { spec } } });
  const app = (fields) => pod({ containers: [{ name: "app", ...fields }] });
  const at = "/spec/template/spec/containers";
  const cases = [
    ["strategic", app({ image: "a:2", args: ["z"] }), "app a:2 z A=1,B=2 80|side-car b:1   9000"],
    ["strategic", app({ env: env({ C: "3", B: "4" }), args: null }), "app a:1  C=3,A=1,B=4 80|side-car b:1   9000"],
    ["strategic", app({ env: [{ name: "A", $patch: "delete" }] }), "app a:1 x,y B=2 80|side-car b:1   9000"],
    ["strategic", app({ ports: [{ containerPort: 81 }] }), "app a:1 x,y A=1,B=2 81,80|side-car b:1   9000"],
    ["strategic", pod({ containers: [{ name: "n", image: "c" }, { $patch: "replace" }] }), "n c   "],
    ["merge", app({ image: "a:2" }), "app a:2   "],
    [
      "json",
      [
        { op: "remove", path: `${at}/0` },
        { op: "add", path: `${at}/0/args`, value: ["q"] },
      ],
      "side-car b:1 q  9000",
    ],
  ];
  const summary = ({ name, image, args = [], env = [], ports = [] }) =>
    [name, image, args, env.map((one) => `${one.name}=${one.value}`), ports.map((one) => one.containerPort)].join(" ");
  it("merges lists by their keys only if it is strategic", async () => {
    for (const [type, patch, text] of cases)
      assert.equal((await patched(WEB, patch, type)).spec.template.spec.containers.map(summary).join("|"), text);
  });
  it("gives what kubectl gives", real, async () => {
    for (const [type, patch] of cases) {
      const theirs = await local(WEB, "patch", `--type=${type}`, "-p", JSON.stringify(patch), "-o=json");
      assert.deepEqual(plain(await patched(WEB, patch, type)), plain(theirs), JSON.stringify(patch));
    }
  });
  it("keeps only the keys of $retainKeys", async () => {
    const before = { strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1 } } };
    const after = await patched(before, { strategy: { $retainKeys: ["type"], type: "Recreate" } }, "strategic");
    assert.deepEqual(after, { strategy: { type: "Recreate" } });
  });
  it("is refused with the cause, and without a value", async () => {
    const bad = [
      ["strategic", pod({ containers: [{ image: "a:2" }] }), /Each item of spec.template.spec.containers .* its name/],
      ["strategic", [], /must be a map/],
      ["strategic", { spec: { $patch: "drop" } }, /must be delete or replace/],
      ["json", {}, /list of operations/],
      ["json", [{ op: "test", path: "/kind", value: "hunter2" }], /applied: test failed \(test:0\)\.$/],
      ["json", [{ op: "add", path: "/__proto__/x", value: 1 }], /cannot be applied/],
    ];
    for (const [type, patch, error] of bad) await assert.rejects(patched(WEB, patch, type), error);
  });
});

it("selectors pick by labels and fields", () => {
  const labels = { app: "web", "x.io/tier": "a" };
  const picks = ["app=web", "app==web,x.io/tier", "app in (db, web),!env", "env notin (a,b)", "env!=a"];
  const passes = ["app=db", "app notin (web),x.io/tier=a", "env in (a)", "!app", "constructor", "app="];
  for (const text of [...picks, ...passes])
    assert.equal(hasLabels(parseLabelSelector(text), labels), picks.includes(text), text);
  for (const text of ["", "a,", "a in (b", "a in b", "a=b c", "a in (b c)", "!a=b"])
    assert.throws(() => parseLabelSelector(text), /not a label selector/, text);
  assert.ok(hasFields(parseFieldSelector("metadata.name=web,status.phase!=Running"), WEB));
  assert.ok(!hasFields(parseFieldSelector("spec.replicas==3"), WEB));
});

it("--for says why an object is not there yet", async () => {
  const status = { phase: "Running", conditions: [{ type: "Ready", status: "False", reason: "Slow" }], ready: 0 };
  const cases = {
    "condition=ready": "Ready is False (Slow)",
    "condition=Ready=false": undefined,
    "condition=Complete": "it has no condition Complete, only Ready",
    "jsonpath={.status.phase}=Running": undefined,
    "jsonpath='{.status.ready}'=0": undefined,
    "jsonpath=.status.phase=Failed": ".status.phase has another value",
    'jsonpath={.status.conditions[?(@.type=="Ready")].status}=False': undefined,
    "jsonpath={.status.conditions[1]}": "it has no .status.conditions[1]",
  };
  for (const [text, why] of Object.entries(cases)) assert.equal((await parseExpectation(text))({ status }), why, text);
  for (const text of ["Ready", "condition=", "jsonpath={.a}="])
    await assert.rejects(parseExpectation(text), /--for cannot/);
});

it("kubectl's words name objects, pods and ports", () => {
  const read = (text) => wantedIn(text.split(" ")).map(({ kind, name = "*" }) => `${kind.name}/${name}`);
  assert.deepEqual(read("cm/a secret/b"), ["ConfigMap/a", "Secret/b"]);
  assert.deepEqual(read("deploy,svc web"), ["Deployment/web", "Service/web"]);
  assert.deepEqual(read("ns,ev"), ["Namespace/*", "Event/*"]);
  for (const text of ["pod/", "pods "]) assert.throws(() => read(text), /name is empty/);
  assert.deepEqual(["po/a", "deploy/a", "svc/a", "job"].map(podName), ["a", "a", "a_service", "job"]);
  assert.deepEqual(["80", "81:80", ":http"].map(parseForward), [
    { local: undefined, remote: 80 },
    { local: 81, remote: 80 },
    { local: 0, remote: "http" },
  ]);
  for (const text of ["", "0", "80:", "70000:80", "1:2:3", "80;id"])
    assert.throws(() => parseForward(text), /not a port/);
  const spellings = {
    "patch cm a -p {} -p shop": "patch cm a --patch {} -p shop",
    "-p shop patch cm a -p=[]": "-p shop patch cm a --patch=[]",
    "logs web --all-containers=true --all=false": "logs web --all-containers",
  };
  for (const [typed, meant] of Object.entries(spellings)) assert.equal(respelled(typed.split(" ")).join(" "), meant);
});

it("set env changes what kubectl changes", real, async () => {
  for (const [pattern, ...words] of [
    ["*", "A=x=y", "C="],
    ["side*", "C=3"],
    ["app", "A-", "B-"],
  ]) {
    const ours = withVariableChanges(WEB, pattern, words.map(parseVariableChange));
    const theirs = await local(WEB, "set", "env", "-c", pattern, ...words, "-o=json");
    assert.deepEqual(plain(JSON.stringify(ours).replaceAll(',"value":""', "")), plain(theirs));
  }
});

describe("create", () => {
  function folder(t) {
    const cwd = mkdtempSync(join(tmpdir(), "orchestrate-"));
    t.after(() => rmSync(cwd, { recursive: true }));
    mkdirSync(join(cwd, "conf/inner"), { recursive: true });
    const files = {
      "conf/a.txt": "é\n",
      "conf/b.bin": Buffer.from([255, 0]),
      env: '# no\n A="1" \r\n\nB=x=y',
      bad: "hunter 2",
    };
    for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
    return { cwd, env: {} };
  }
  it("makes the manifests that kubectl makes", real, async (t) => {
    const around = folder(t);
    const data = { fromLiteral: ["k=v=w"], fromFile: ["conf", "other=env"] };
    const flags = "--from-literal=k=v=w --from-file=conf --from-file=other=env";
    const cases = {
      "deployment web --image=r.io:5000/a/web:1 --replicas=2 --port=80 -- run -x": generateDeployment(
        "web",
        { image: ["r.io:5000/a/web:1"], replicas: 2, port: 80 },
        ["run", "-x"],
      ),
      [`configmap a ${flags}`]: generateConfigMap("a", data, around),
      [`secret generic a ${flags}`]: generateSecret("a", data, around),
      "configmap a --from-env-file=env": generateConfigMap("a", { fromEnvFile: ["env"] }, around),
    };
    for (const [words, ours] of Object.entries(cases)) {
      const theirs = await kubectl(["create", "--dry-run=client", "-o=json", ...words.split(" ")], { cwd: around.cwd });
      assert.deepEqual(plain(await ours), plain(theirs), words);
    }
  });
  it("refuses bad data without quoting it", async (t) => {
    const around = folder(t);
    const bad = [
      [{ fromLiteral: ["hunter2"] }, "Each --from-literal must be KEY=VALUE."],
      [{ fromLiteral: ["B=1"], fromEnvFile: ["env"] }, "The key B is given twice."],
      [{ fromEnvFile: ["bad"] }, "bad:1: the line must be NAME=VALUE."],
      [{ fromFile: ["none"] }, "none does not exist."],
    ];
    for (const [flags, message] of bad) await assert.rejects(generateSecret("a", flags, around), { message });
  });
});

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { readBundle } from "../../src/kinds/bundle.ts";
import { serviceWorkload } from "../../src/kinds/network/service.ts";
import { deploymentWorkload } from "../../src/kinds/workloads/deployment.ts";
import { mountedFiles } from "../../src/targets/swarm/resources/files.ts";
import { convertManifest, refuseInexpressible } from "../../src/targets/swarm/translate/manifests.ts";
import { refuseUnsupported } from "../../src/targets/swarm/translate/refusals.ts";
import { asClustered, translate } from "../../src/targets/swarm/translate/service.ts";
import { paceOf } from "../../src/targets/swarm/translate/spec.ts";
import { deployment, env, object, service, yaml } from "../support/manifests.js";
import { stored } from "../support/plans.js";

const IMAGE = { reference: "web@sha256:1", id: "sha256:1", volumes: ["/declared"], hasCheck: true };
const BINARY = Buffer.from([0xff, 0xfe, 0, 1]);
const EXEC = { exec: { command: ["true"] } };
const located = (manifest) => readBundle([{ file: "app.yaml", text: yaml(manifest) }]).objects[0];
const OBJECTS = Object.fromEntries(
  [
    object("ConfigMap", "settings", { data: { A: "1", B: "2" } }),
    object("Secret", "token", { data: { key: BINARY.toString("base64"), word: btoa("hush-hush") } }),
    object("PersistentVolumeClaim", "data", { spec: {} }),
  ].map((each) => [`${each.kind}/${each.metadata.name}`, stored(located(each))]),
);

const web = (container, options) => deployment("web", { image: "web:1", ...container }, options);
const mounting = (volume, mount, container, options) =>
  web(
    { volumeMounts: [{ name: "v", mountPath: "/v", ...mount }], ...container },
    { ...options, pod: { volumes: [{ name: "v", ...volume }], ...options?.pod } },
  );
const CLAIM = { persistentVolumeClaim: { claimName: "data" } };

function checked(manifest) {
  const found = located(manifest);
  const workload = deploymentWorkload(found, "shop", "tools");
  refuseInexpressible(found.manifest.spec, workload.pod, found.at);
  return workload;
}

async function translated(from) {
  const lowered = convertManifest(from, OBJECTS);
  const workload = asClustered(lowered.workload);
  refuseUnsupported("shop", workload, {}, 47);
  const setting = { key: "k", fromFiles: false, contents: lowered.contents };
  const files = await mountedFiles({ project: "shop", emit() {} }, { workload, secrets: {} }, setting);
  const { template } = translate("shop", workload, IMAGE, files);
  return { workload, files, template, ...JSON.parse(JSON.stringify(template.spec)) };
}

describe("a Deployment on a Swarm", () => {
  const file = (Name, Mode = 0o644) => ({ Name, UID: "0", GID: "0", Mode });
  const files = ({ ContainerSpec: { Configs, Secrets } }) =>
    [Configs, Secrets].map((all) => all.map(({ File }) => File));
  const mounts = ({ ContainerSpec }) => ContainerSpec.Mounts.map(({ Type, Source, Target }) => [Type, Source, Target]);
  for (const [name, manifest, pick, expected] of [
    [
      "has its command, and variables from a ConfigMap",
      web({
        command: ["run"],
        args: ["$(A)"],
        envFrom: [{ configMapRef: { name: "settings" } }],
        env: env({ B: "$(A)0" }),
      }),
      ({ ContainerSpec: { Command, Args, Env } }) => [Command, Args, Env],
      [["run"], ["1"], ["A=1", "B=10"]],
    ],
    [
      "reserves its requests",
      web({ resources: { requests: { cpu: "250m", memory: "32Mi" }, limits: { cpu: 1, memory: "64Mi" } } }),
      ({ Resources }) => Resources,
      { Limits: { NanoCPUs: 1e9, MemoryBytes: 2 ** 26 }, Reservations: { NanoCPUs: 25e7, MemoryBytes: 2 ** 25 } },
    ],
    [
      "has its security context and grace period",
      web({
        securityContext: {
          runAsUser: 7,
          runAsNonRoot: true,
          allowPrivilegeEscalation: false,
          capabilities: { drop: ["ALL"] },
        },
      }),
      ({ ContainerSpec: spec }) => [spec.User, spec.Privileges, spec.CapabilityDrop, spec.StopGracePeriod],
      ["7", { NoNewPrivileges: true }, ["ALL"], 30e9],
    ],
    [
      "has until its deadline to pass its probe",
      web({ readinessProbe: EXEC }),
      ({ ContainerSpec }) => ContainerSpec.Healthcheck,
      { Test: ["CMD", "true"], Interval: 10e9, Timeout: 1e9, Retries: 3, StartPeriod: 90e9, StartInterval: 1e9 },
    ],
    ["runs no check of its image", web(), ({ ContainerSpec }) => ContainerSpec.Healthcheck, { Test: ["NONE"] }],
    ["leaves its name to a Service", web(), ({ Networks }) => Networks[0].Aliases, ["web_pods"]],
    ["keeps a claim", mounting(CLAIM), mounts, [["volume", "shop_data", "/v"]]],
    ["keeps no emptyDir", mounting({ emptyDir: {} }), mounts, [["volume", undefined, "/v"]]],
    ["binds a hostPath", mounting({ hostPath: { path: "/srv" } }), mounts, [["bind", "/srv", "/v"]]],
    ["mounts a ConfigMap", mounting({ configMap: { name: "settings" } }), files, [[file("/v/A"), file("/v/B")], []]],
    [
      "mounts one key of a Secret",
      mounting({ secret: { secretName: "token", defaultMode: 0o400 } }, { subPath: "word" }),
      files,
      [[], [file("/v", 0o400)]],
    ],
  ]) {
    it(name, async () => {
      const first = await translated(checked(manifest));
      assert.deepEqual(pick(first.TaskTemplate), expected);
      assert.deepEqual((await translated(first.workload)).template, first.template, "converted again from history");
    });
  }

  it("carries a Secret's bytes whole, and outside what history stores", async () => {
    const { workload, template, files } = await translated(checked(mounting({ secret: { secretName: "token" } })));
    assert.deepEqual(
      files.map(({ content }) => content),
      [BINARY, Buffer.from("hush-hush")],
    );
    assert.doesNotMatch(JSON.stringify([workload, template]), /hush|aHVzaC/);
  });

  const rolling = (maxSurge, maxUnavailable) => web({}, { strategy: { rollingUpdate: { maxSurge, maxUnavailable } } });
  for (const [name, manifest, count, expected] of [
    ["the defaults", web(), 10, ["start-first", 3]],
    ["both limits", rolling(2, 3), 10, ["start-first", 2]],
    ["no surge", rolling(0, "25%"), 10, ["stop-first", 2]],
    ["Recreate", web({}, { strategy: { type: "Recreate" } }), 4, ["stop-first", 4]],
    ["one pod with a claim", mounting(CLAIM), 1, ["stop-first", 1]],
    ["one pod with an emptyDir", mounting({ emptyDir: {} }), 1, ["start-first", 1]],
    ["a hostPort", web({ ports: [{ containerPort: 80, hostPort: 80 }] }), 2, ["stop-first", 1]],
  ]) {
    it(`is paced for ${name}`, async () => {
      const { workload, template } = await translated(checked(manifest));
      const { Order, Parallelism } = paceOf({ workload, count }, template);
      assert.deepEqual([Order, Parallelism], expected);
    });
  }

  const from = (valueFrom) => web({ env: [{ name: "X", valueFrom }] });
  const secured = (securityContext) => web({ securityContext });
  const twice = { volumeMounts: ["/a", "/b"].map((mountPath) => ({ name: "v", mountPath })) };
  for (const [field, manifest] of [
    ["containers[1]", deployment("web", [{ image: "a" }, { name: "b", image: "b" }])],
    ["initContainers", web({}, { pod: { initContainers: [{ name: "i", image: "a" }] } })],
    ["minReadySeconds", web({}, { minReadySeconds: 5 })],
    ["hostPID", web({}, { pod: { hostPID: true } })],
    ["lifecycle.postStart", web({ lifecycle: { postStart: EXEC } })],
    ["lifecycle.preStop", web({ lifecycle: { preStop: { sleep: { seconds: 1 } } } })],
    ["startupProbe", web({ startupProbe: EXEC })],
    ["readinessProbe.httpGet", web({ readinessProbe: { httpGet: { port: 80 } } })],
    ["readinessProbe.tcpSocket", web({ readinessProbe: { tcpSocket: { port: 80 } } })],
    ["successThreshold", web({ readinessProbe: { ...EXEC, successThreshold: 2 } })],
    ["ports[0].hostIP", web({ ports: [{ containerPort: 80, hostPort: 80, hostIP: "127.0.0.1" }] })],
    ["envFrom[0].secretRef", web({ envFrom: [{ secretRef: { name: "token" } }] })],
    ["valueFrom.secretKeyRef", from({ secretKeyRef: { name: "token", key: "word" } })],
    ["valueFrom.fieldRef", from({ fieldRef: { fieldPath: "status.podIP" } })],
    ["privileged", secured({ privileged: true })],
    ["seccompProfile", secured({ seccompProfile: { type: "Unconfined" } })],
    ["containers[0].securityContext.runAsGroup", secured({ runAsGroup: 5 })],
    ["spec.securityContext.runAsNonRoot", web({}, { pod: { securityContext: { runAsNonRoot: true } } })],
    ["fsGroup", mounting(CLAIM, {}, {}, { pod: { securityContext: { fsGroup: 5 } } })],
    ["hostPath.type", mounting({ hostPath: { path: "/srv", type: "DirectoryOrCreate" } })],
    ["subPath", mounting(CLAIM, { subPath: "a" })],
    ["volumeMounts[0]", mounting({ emptyDir: {} }, {}, { securityContext: { runAsUser: 7 } })],
    ["volumeMounts[1]", mounting({ emptyDir: {} }, {}, twice)],
  ]) {
    it(`is refused for ${field}`, () =>
      assert.throws(
        () => checked(manifest),
        ({ message }) => /^app.yaml:\d+: /.test(message) && message.includes(`${field} cannot be honoured on a Swarm`),
      ));
  }
});

it("gives a Service a gateway on every node of a Swarm", async () => {
  const manifest = service("web", { app: "web" }, [{ port: 80, nodePort: 30080 }], "NodePort");
  const spec = await translated(serviceWorkload(located(manifest), "shop", [checked(web())], "tools"));
  assert.deepEqual(spec.Mode, { Global: {} });
  assert.deepEqual(spec.EndpointSpec, {
    Mode: "dnsrr",
    Ports: [{ Protocol: "tcp", TargetPort: 80, PublishedPort: 30080, PublishMode: "host" }],
  });
  assert.ok(spec.TaskTemplate.Networks[0].Aliases.includes("web"));
});

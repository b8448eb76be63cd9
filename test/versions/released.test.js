// The released version deploys, and this one carries on from what it left.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, it } from "node:test";
import { parse } from "yaml";
import { answered, assertNoneFailed, ECHO, load, moreRequests } from "../support/gateway.js";
import { send } from "../support/load.js";
import { deployment, env, service, yaml } from "../support/manifests.js";
import { APP, app, freePort, HAPROXY, idle, project, ROOT, V2, V3 } from "../support/project.js";
import { expectStatus, run, until } from "../support/run.js";

const RELEASED = "ae4661e";
const absent = (await run("git", ["cat-file", "-e", RELEASED], { cwd: ROOT })).status !== 0;

const options = { skip: absent && "needs the whole git history" };
const folder = mkdtempSync(`${tmpdir()}/orchestrate-`);
after(() => rmSync(folder, { recursive: true }));
if (!absent) {
  symlinkSync(`${ROOT}/node_modules`, `${folder}/node_modules`);
  const script = `git -C "$0" archive ${RELEASED} | tar -x && node scripts/build.js`;
  expectStatus(await run("sh", ["-c", script, ROOT], { cwd: folder }), 0);
}

const released = async (p, command, env, input) =>
  expectStatus(await run(`${folder}/dist/docker-orchestrate.js`, command.split(" "), { cwd: p.dir, env, input }), 0);

it("history of the released version opens, undoes and deploys", options, async (t) => {
  const services = {
    web: idle({ replicas: 2, configs: ["site"], environment: { DB_PASSWORD: "${PASSWORD}" } }),
    db: idle({ volumes: ["data:/data", "/scratch"], labels: { login: "admin:${PASSWORD}" } }),
    worker: idle({ image: undefined, build: "." }),
  };
  const p = project(
    t,
    { services, volumes: { data: null }, configs: { site: { file: "site" } } },
    { files: { site: "text", ".env": "PASSWORD=Zk4hT8nB6y", Dockerfile: `FROM ${APP}\nLABEL built=yes\n` } },
  );
  await released(p, "deploy");
  await p.sh("db", "echo row > /data/table; echo note > /scratch/pad");
  await released(p, "deploy", V2);
  const before = await p.ids();

  assert.doesNotMatch((await p.ok("rollout history db --revision 1")).output, /Zk4hT8nB6y/);
  await p.ok("deploy --dry-run --exit-code", V2);
  await p.ok("deploy", V2);
  assert.deepEqual(await p.ids(), before);
  await p.ok("rollout undo");
  assert.deepEqual(await p.versions(), ["v1", "v1", "v1", "v1"]);
  await p.ok("deploy", V3);
  assert.deepEqual(await p.versions(), ["v3", "v3", "v3", "v3"]);
  assert.equal(await p.sh("db", "cat /data/table /scratch/pad"), "row\nnote");
  const { revisions } = await p.json("rollout history web --format json");
  assert.deepEqual(
    revisions.map(({ outcome }) => outcome),
    ["complete", "undone", "complete", "complete"],
  );
});

/** Each is one of the manual's, or a rule of the user's own. */
const HAND_EDITS = [
  [/^( +)acl proxy .*/m, "$&\n$1acl proxy src 172.16.0.0/12"],
  [
    /^( +)option forwardfor.*/m,
    "$&\n$1http-request return status 418 content-type text/plain string $$$$5 if { path /tea }",
  ],
  [/server-template (dns|pin) 128/g, "server-template $1 200"],
  [/^( +)bind :8080/m, "$&\n$1bind :8443 ssl crt /run/secrets/site.pem"],
  [/^ {4}restart: .*/m, "$&\n    secrets: [site.pem]\n    mem_limit: 100m"],
  [/$/, "secrets:\n  site.pem:\n    file: ./site.pem\n"],
];

for (const edits of [[], HAND_EDITS]) {
  it(
    `a project that it exposed keeps serving, ${edits.length > 0 ? "with" : "without"} edits by hand`,
    options,
    async (t) => {
      const port = await freePort();
      const p = project(t, {
        services: {
          web: app({ ...ECHO, replicas: 2, ports: [`${port}:8080`] }),
          worker: idle({ environment: { VERSION: "${WORK:-w1}" }, labels: {} }),
        },
      });
      const file = "compose.web-gateway.yaml";
      const pem =
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout site.pem -out site.pem && chmod 644 site.pem";
      expectStatus(await run("sh", ["-c", pem], { cwd: p.dir }), 0);
      await released(p, `expose web --http --image ${HAPROXY}`);
      p.write(
        file,
        edits.reduce((text, edit) => text.replace(...edit), readFileSync(`${p.dir}/${file}`, "utf8")),
      );
      await released(p, "deploy");
      let traffic = await load(t, port);

      await t.test("a rollout names the one command before it changes anything, and other services go on", async () => {
        const before = await p.ids();
        for (const command of ["deploy", "scale web=3"])
          assert.match((await p.exits(2, command, V2)).stderr, /Nothing was changed.*`docker orchestrate expose web`/s);
        assert.match((await p.ok("deploy")).output, /earlier release.*Nothing to do/s);
        assert.deepEqual(await p.ids(), before);
        await p.ok("deploy worker", { WORK: "w2" });
        await p.ok("expose web");
        await assertNoneFailed(traffic);
      });

      await t.test("the deploy after that closes the port once, and then loses no request", async () => {
        const upgrade = p.start("deploy", V2);
        await upgrade.printed(/web-gateway: \S+ is ready/);
        traffic = await load(t, port);
        expectStatus(await upgrade.done, 0);
        await answered(traffic, "v2");
      });

      await t.test("an undo goes back to a revision from before, behind the new gateway", async () => {
        await p.ok("rollout undo");
        await moreRequests(traffic);
        assert.deepEqual([await send(port), await p.versions("web")], [{ body: "v1" }, ["v1", "v1"]]);
        await assertNoneFailed(traffic);
      });

      await t.test("what was edited still holds, and nothing else of the old file is kept", async () => {
        const settings = parse(readFileSync(`${p.dir}/compose.yaml`, "utf8")).services.web["x-gateway"];
        const base = { ports: [`${port}:8080`], image: HAPROXY, mode: "http" };
        if (edits.length === 0) return assert.deepEqual(settings, base);
        const lines =
          "bind :8443 ssl crt /run/secrets/site.pem\nhttp-request return status 418 content-type text/plain string $$5 if { path /tea }\n";
        assert.deepEqual(settings, {
          ...base,
          trusted_proxies: ["172.16.0.0/12"],
          max_replicas: 200,
          haproxy: { "frontend port_8080": lines },
          service: { secrets: ["site.pem"], mem_limit: "100m" },
        });
        assert.deepEqual(await send(port, { path: "/tea" }), { error: 418 });
        const overTls =
          'https.get("https://web-gateway:8443", { rejectUnauthorized: false }, (r) => r.pipe(process.stdout))';
        assert.equal(await p.sh("web", `node -e '${overTls}'`), "v1");
      });
    },
  );
}

it("a Service that it applied gets the new gateway with its Deployment's next rollout", options, async (t) => {
  const [p, nodePort] = [project(t), await freePort()];
  const variables = { ORCHESTRATE_GATEWAY_IMAGE: HAPROXY };
  const readinessProbe = { httpGet: { path: "/health", port: 8080 } };
  const web = (VERSION) => deployment("web", { image: APP, env: env({ VERSION }), readinessProbe });
  const ports = [{ port: 80, targetPort: 8080, nodePort }];
  await released(
    p,
    `-n ${p.name} apply -f -`,
    variables,
    yaml(web("v1"), service("web", { app: "web" }, ports, "NodePort")),
  );
  await until(async () => (await send(nodePort)).body);
  const upgrade = p.start(`-n ${p.name} apply -f -`, variables, { input: yaml(web("v2")) });
  await upgrade.printed(/web: starting/);
  const traffic = await load(t, nodePort);
  expectStatus(await upgrade.done, 0);
  await answered(traffic, "v2");
  await assertNoneFailed(traffic);
});

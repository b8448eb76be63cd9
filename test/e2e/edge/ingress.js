import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { EDGE, EDGE_ENV, localRoot, NO_EDGE, removeEdge, siteProject, visit } from "../../support/edge.js";
import { answered, assertNoneFailed, load } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { deployment, env, ingress, object, service, tlsSecret, yaml } from "../../support/manifests.js";
import { namespace } from "../../support/namespace.js";
import { APP, ROOT } from "../../support/project.js";
import { docker, until } from "../../support/run.js";
import { pebble, selfSigned } from "../../support/servers.js";

const ECHO = readFileSync(`${ROOT}/test/support/echo-app.cjs`, "utf8");
const echo = (name, VERSION) =>
  deployment(name, {
    image: APP,
    command: ["node", "-e", ECHO],
    env: env({ VERSION }),
    readinessProbe: { exec: { command: ["nc", "127.0.0.1", "8080", "-e", "true"] }, periodSeconds: 60 },
  });
const front = (name, type) => service(name, { app: name }, [{ name: "web", port: 80, targetPort: 8080 }], type);

const plain = async (host, path) => Object.values(await send(80, { path, headers: { host } }))[0];
const edges = () => docker("ps", "-aq", `--filter=name=${EDGE}`);

describe("an Ingress", { skip: NO_EDGE }, () => {
  it("takes over from a LoadBalancer, routes beside a Compose site, and changes with no request lost", async (t) => {
    t.after(removeEdge);
    const k = namespace(t, EDGE_ENV);
    const first = await selfSigned(k.p.dir, "DNS:shop.example,DNS:*.wild.example");
    const second = await selfSigned(k.p.dir, "DNS:shop.example,DNS:*.wild.example");
    const ca = [first.cert, second.cert];
    const tls = [{ hosts: ["shop.example", "*.wild.example"], secretName: "shop" }, { hosts: ["auto.localhost"] }];
    const shop = (to) => ingress("shop", [["shop.example", "/", to]], { tls });
    const rules = [
      ["plain.example", "/", "web:web"],
      ["plain.example", "/api/", "api:80"],
      ["plain.example", "/only", "api:80", "Exact"],
      ["plain.example", "/later", "absent:80"],
      ["*.wild.example", "/*", "api:80", "ImplementationSpecific"],
      ["auto.localhost", "/", "web:80"],
      [undefined, "/any", "api:80"],
    ];
    const rewritten = (name, path, target) =>
      ingress(name, [["plain.example", path, "api:80"]], {
        annotations: { "nginx.ingress.kubernetes.io/rewrite-target": target },
      });
    const more = [
      ingress("more", rules, { tls, defaultBackend: "web:80" }),
      rewritten("strip", "/a/b(/|$)(.*)", "/$2"),
      rewritten("root", "/root", "/"),
    ];
    const all = [echo("web", "v1"), front("web", "LoadBalancer"), tlsSecret("shop", first), shop("web:80")];

    await t.test("leaves port 80 to the Service that has it, and says how to move", async () => {
      const input = yaml(...all);
      const { output } = await k.exits(0, "apply -f -", { ORCHESTRATE_INGRESS: "ignore" }, { input });
      assert.match(output, /Ingress, since ORCHESTRATE_INGRESS is ignore/);
      assert.equal(await plain("shop.example"), "v1");
      const { stderr } = await k.applying(2, ...all);
      assert.match(stderr, /:\d+: kind is Ingress, .* Service web of namespace \w+ \(.*:\d+\) has port 80/);
      await k.text(/`docker orchestrate (delete service web) -n/.exec(stderr)[1]);
      assert.match(await k.text("apply --dry-run -f -", {}, { input }), /create project orchestrate-edge/);
      assert.equal(await edges(), "");
      const applied = await k.apply(...all, ...more, echo("api", "api"), front("api"));
      const [, nodePort] = /web cannot have host port 80, which the edge needs.* host port (\d+) instead/.exec(applied);
      assert.equal((await send(Number(nodePort))).body, "v1");
    });

    await t.test("routes by host and path", async () => {
      for (const [host, path, answer] of [
        ["plain.example", "/", "v1"],
        ["Plain.Example:80", "/api", "api"],
        ["plain.example", "/api/x?url", "/api/x?url"],
        ["plain.example", "/apis", "v1"],
        ["plain.example", "/only", "api"],
        ["plain.example", "/only/", "v1"],
        ["plain.example", "/later/x", 503],
        ["plain.example", "/a/b/c%2Fd?url", "/c%2Fd?url"],
        ["plain.example", "/a/b?url", "/?url"],
        ["plain.example", "/root/x?url", "/?url"],
        ["plain.example", "/any", "v1"],
        ["127.0.0.1", "/any/x", "api"],
        ["a.b.wild.example", "/", "v1"],
        ["a.wild.example", "/", 308],
        ["shop.example", "/", 308],
      ])
        assert.equal(await plain(host, path), answer, host + path);
      assert.equal(await visit("shop.example", ca), "v1");
      assert.equal(await visit("a.wild.example", ca), "api");
      assert.equal(await visit("auto.localhost", await localRoot()), "v1");
      assert.equal(await visit("plain.example", ca), "EPROTO");
      assert.deepEqual((await k.table("ing shop"))[1].slice(0, 5), [
        "shop",
        "<none>",
        "shop.example",
        "0.0.0.0",
        "80, 443",
      ]);
      assert.match(await k.text("describe ingress shop"), /shop terminates shop.example.*shop.example +\/ +web:80/s);
      assert.match(await k.apply(JSON.parse(await k.text("get ingress shop -o json"))), /shop unchanged/);
    });

    const running = await load(t, 443, { clients: 8, tls: { servername: "shop.example", ca } });
    const gateways = () => docker("ps", "-q", `--filter=name=${k.p.name}-(web|api)_service`);
    const before = await gateways();

    await t.test("keeps its hosts from a Compose project, which writes its routes too", async (t) => {
      const site = await siteProject(
        { after: (end) => end === removeEdge || t.after(end) },
        "c",
        "--domain auto.localhost",
      );
      assert.match((await site.exits(2, "deploy")).stderr, /which Ingress more of namespace \w+ has/);
      site.write("compose.yaml", readFileSync(`${site.dir}/compose.yaml`, "utf8").replace("auto.", "c."));
      await site.ok("deploy");
      assert.equal(await visit("c.localhost", await localRoot()), "c");
      const { stderr } = await k.applying(2, ingress("other", [["c.localhost", "/", "web:80"]]));
      assert.match(stderr, /:\d+: spec.rules\[0].http.paths\[0] cannot have .* which service web of project/);
      await site.ok("down");
    });

    await t.test("loses no request to a rollout, a new certificate, or a move to a new Service", async () => {
      await k.apply(echo("web", "v2"));
      await answered(running, "v2");
      const renewed = await k.apply(tlsSecret("shop", second));
      assert.equal(await visit("shop.example", second.cert), "v2");
      const wrong = await k.applying(2, tlsSecret("shop", { ...first, key: second.key }));
      assert.match(wrong.stderr, /Secret shop lacks the private key/);
      assert.match((await k.exits(2, "delete secret shop")).stderr, /an automatic one would be ordered/);
      assert.match(await k.text(["patch", "ing", "shop", "-p", '{"metadata": {"labels": {"a": "b"}}}']), /patched/);
      const shown = renewed + wrong.output + (await k.text("get ingress -o yaml"));
      assert.ok(!shown.includes(second.key.split("\n")[1]));
      await k.apply(shop("next:80"), echo("next", "v3"), front("next"));
      await answered(running, "v3");
      assert.equal(await gateways(), before);
    });

    await t.test("orders a certificate in cert-manager's place", async (t) => {
      const acme = await pebble(t);
      const annotations = { "docker-orchestrate/acme-server": acme.url, "docker-orchestrate/acme-root": "root" };
      const tls = [{ hosts: ["ordered.example"], secretName: "to-be-made" }];
      await k.apply(
        object("Secret", "root", { stringData: { "ca.crt": acme.root } }),
        ingress("ordered", [["ordered.example", "/", "api:80"]], { annotations, tls }),
      );
      assert.equal(await visit("ordered.example", acme.ca), "api");
    });

    await t.test("lets a request end at a Service that no rule names any more", async () => {
      let begun;
      const held = send(80, { path: "/hold", headers: { host: "plain.example" }, onResponse: () => (begun = true) });
      await until(() => begun);
      const deleting = k.text("delete ingress more strip root");
      await until(async () => (await plain("plain.example")) === 404);
      await k.sh("deploy/web", "wget -qO- 127.0.0.1:8080/finish");
      assert.deepEqual(await held, { body: "begun ended" });
      await deleting;
      await assertNoneFailed(running);
    });

    await t.test("comes back with the edge, and leaves nothing behind", async () => {
      await docker("restart", EDGE);
      await until(async () => (await visit("shop.example", ca)) === "v3");
      await k.text("delete service next");
      assert.equal(await visit("shop.example", ca), 503);
      assert.equal(await docker("network", "ls", "-q", `--filter=name=${k.p.name}.next`), "");
      assert.match(await k.text("down"), /remove project orchestrate-edge/);
      assert.equal((await edges()) + (await docker("network", "ls", "-q", `--filter=name=${k.p.name}`)), "");
    });
  });
});

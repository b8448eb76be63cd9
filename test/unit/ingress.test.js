import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { ignoredText, readBundle } from "../../src/kinds/bundle.ts";
import { INGRESS, withoutIgnoredIngresses } from "../../src/kinds/network/ingress.ts";
import { ingressRules } from "../../src/kinds/network/ingress-rules.ts";
import { refuseObject } from "../../src/targets/swarm/translate/manifests.ts";
import { ingressSites } from "../../src/traffic/edge/ingress.ts";
import { checkIngresses, refuseIngressOnHeldPorts } from "../../src/traffic/edge/ingress-checks.ts";
import { plannedRoutes } from "../../src/traffic/edge/plan.ts";
import { addressOf, routingOf, withoutPremature } from "../../src/traffic/edge/sites.ts";
import { heldRoute, tableOf } from "../../src/traffic/edge/table.ts";
import { ingress, yaml } from "../support/manifests.js";

const NGINX = "nginx.ingress.kubernetes.io/";
const read = (...objects) => readBundle([{ file: "app.yaml", text: yaml(...objects) }]);
const rulesOf = (manifest) => ingressRules(read(manifest).objects[0]);
const simple = (options, path = "/", type = "ImplementationSpecific") =>
  ingress("web", [["a.com", path, "web:80", type]], options);

const gateway = (name, labels = { "docker-orchestrate.gateway-for": name }) => ({
  ...{ kind: "Service", name, definition: { labels } },
  manifest: { spec: { ports: [{ name: "http", port: 80 }] } },
});

/** What the planner knows of a namespace that applies these Ingresses. */
function applying(manifests, workloadOf = gateway, project = "shop") {
  const all = read(...manifests).objects.map((one) => [`Ingress/${one.manifest.metadata.name}`, one]);
  const objects = Object.fromEntries(all.map(([key, one]) => [key, { ...one.manifest, routes: ingressRules(one) }]));
  const applied = Object.fromEntries(all.map(([key, { at }]) => [key, at]));
  const ingresses = ingressSites(project, objects, workloadOf);
  return { project, applied, ingresses, goals: [], removals: {}, containers: [] };
}
const routesOf = (...manifests) => plannedRoutes(applying(manifests));
const described = (routes) => routes.map((route) => `${addressOf(route)} ${route.site.service}`);

describe("a path", () => {
  for (const [written, target, path, rewrite] of [
    ["/api/", undefined, "/api"],
    ["/*", undefined, ""],
    ["/api/.*", undefined, "/api"],
    ["/", "/", ""],
    ["/api", "/", "/api", "root"],
    ["/api(/|$)(.*)", "/$2", "/api", "strip"],
    ["/api/?(.*)", "/$1", "/api", "strip"],
    ["/static(/|$)(.*)", "/static/$2", "/static"],
    ["/(.*)", "/$1", ""],
    ["/(.*)", "/$2", "", "root"],
  ])
    it(`${written} with the target ${target} is the prefix "${path}"`, () => {
      const [rule] = rulesOf(simple({ annotations: { [`${NGINX}rewrite-target`]: target } }, written));
      assert.deepEqual([rule.path, rule.rewrite], [path, rewrite]);
    });

  for (const path of ["api", "/a/../b", "/a//b", "/v[0-9]+", "/a*", "/{env.X}", "/a b", "/a%2Fb", "/1/2/3/4/5"])
    it(`${path} is refused`, () =>
      assert.throws(() => rulesOf(simple({}, path)), /app.yaml:\d+: spec.rules\[0].http.paths\[0].path /));

  it("is not given another prefix", () => {
    const annotations = { [`${NGINX}rewrite-target`]: "/v2/$2" };
    assert.throws(() => rulesOf(simple({ annotations }, "/api(/|$)(.*)")), /rewrite-target cannot be honoured/);
  });
});

describe("an annotation", () => {
  const annotated = (pair) => simple({ annotations: Object.fromEntries([pair.split(/=(.*)/, 2)]) }, "/app");
  const each = (text) => text.trim().replaceAll("nginx/", NGINX).split(/\s+/);

  for (const pair of each(`nginx/auth-type=basic nginx/auth-url=http://x nginx/auth-tls-secret=a nginx/canary=true
    nginx/whitelist-source-range=10.0.0.0/8 nginx/denylist-source-range=1.1.1.1 nginx/server-snippet=x nginx/limit-rps=5
    nginx/enable-modsecurity=true nginx/backend-protocol=HTTPS nginx/ssl-passthrough=true nginx/app-root=/x
    traefik.ingress.kubernetes.io/router.entrypoints=vpn ingress.pomerium.io/policy=x
    nginx/upstream-vhost=b nginx.org/basic-auth-secret=a nginx.org/rewrites=x nginx.com/jwt-key=a
    traefik.ingress.kubernetes.io/router.middlewares=a traefik.ingress.kubernetes.io/router.tls.options=a
    haproxy.org/allow-list=a haproxy.org/path-rewrite=/x haproxy-ingress.github.io/config-backend=x
    alb.ingress.kubernetes.io/scheme=internal alb.ingress.kubernetes.io/inbound-cidrs=a
    alb.ingress.kubernetes.io/wafv2-acl-arn=a alb.ingress.kubernetes.io/mutual-authentication=a
    alb.ingress.kubernetes.io/conditions.web=a kubernetes.io/ingress.class=gce-internal konghq.com/plugins=a
    appgw.ingress.kubernetes.io/use-private-ip=true appgw.ingress.kubernetes.io/waf-policy-for-path=a
    docker-orchestrate/acme-server=https://{env.X} docker-orchestrate/acme-mail=a`))
    it(`${pair} is refused`, () =>
      assert.throws(() => rulesOf(annotated(pair)), /app.yaml:\d+: metadata.annotations\./));

  for (const [listed, pairs] of [
    [true, "nginx/proxy-body-size=8m nginx/enable-cors=true example.com/author=me auth.example.com/team=a"],
    [false, "nginx/enable-modsecurity=false nginx/backend-protocol=GRPC cert-manager.io/cluster-issuer=a"],
  ])
    for (const pair of each(pairs))
      it(`${pair} is ${listed ? "listed" : "accepted"}`, () => {
        const bundle = read(annotated(pair));
        ingressRules(bundle.objects[0]);
        assert.equal(Boolean(ignoredText(bundle)?.includes(pair.split("=")[0])), listed);
      });

  for (const pair of each("konghq.com/strip-path=true appgw.ingress.kubernetes.io/backend-path-prefix=/"))
    it(`${pair} takes the prefix off`, () => assert.equal(rulesOf(annotated(pair))[0].rewrite, "strip"));

  for (const pair of each("nginx/force-ssl-redirect=true networking.gke.io/managed-certificates=a"))
    it(`${pair} asks for HTTPS`, () =>
      assert.deepEqual(described(routesOf(annotated(pair))), ["https://a.com/app web_service"]));
});

describe("the table", () => {
  const flagsOf = (...manifests) =>
    tableOf(routesOf(...manifests), new Map()).entries.flatMap(
      ({ header }) => /\/paths.*?\/@[^,]*,(.*)/.exec(header.name)?.[1] ?? [],
    );
  const tls = [{ hosts: ["a.com"] }];

  it("redirects all paths of a host that has a certificate, unless ssl-redirect is off", () => {
    const other = (annotations) => ingress("api", [["a.com", "/api", "api:http"]], { annotations });
    assert.deepEqual(flagsOf(other()), ["service,plain"]);
    assert.deepEqual(flagsOf(simple({ tls }), other()), ["service", "service"]);
    assert.deepEqual(flagsOf(simple({ tls }), other({ [`${NGINX}ssl-redirect`]: "false" })), [
      "service",
      "service,plain",
    ]);
  });

  it("has a rule with no host for the hosts of `tls` too", () =>
    assert.deepEqual(described(routesOf(ingress("web", [[undefined, "/", "web:80"]], { tls }))), [
      "http://* web_service",
      "https://a.com web_service",
    ]));

  it("serves plain HTTP where a cloud's certificate is for no host that the rules name", () => {
    const annotations = { "networking.gke.io/managed-certificates": "a" };
    assert.deepEqual(described(routesOf(ingress("web", [], { annotations, defaultBackend: "web:80" }))), [
      "http://* web_service",
    ]);
  });

  it("is the same for an Ingress of the beta", () => {
    const spec = { backend: { serviceName: "web", servicePort: "http" } };
    const beta = { ...simple(), apiVersion: "extensions/v1beta1", spec };
    assert.deepEqual(routesOf(beta), routesOf(ingress("web", [], { defaultBackend: "web:http" })));
  });

  it("has a default backend only where no rule is", () => {
    const api = ingress("api", [["a.com", "/api", "api:80"]], { defaultBackend: "other:80" });
    assert.deepEqual(described(routesOf(api, simple())), [
      "http://* other_service",
      "http://a.com web_service",
      "http://a.com/api api_service",
    ]);
  });

  it("keeps a path with its Service until the next has a pod", () => {
    const held = routesOf(simple()).map(heldRoute);
    const wanted = routesOf(
      ingress(
        "web",
        ["/", "/new"].map((path) => ["a.com", path, "next:80"]),
      ),
    );
    const serving = (...names) => described(withoutPremature(wanted, held, ({ service }) => names.includes(service)));
    assert.deepEqual(serving("web_service"), ["http://a.com web_service"]);
    assert.deepEqual(serving("web_service", "next_service"), described(wanted));
  });

  it("leaves a host with the namespace that has it", () => {
    const [first, second] = ["a", "b"].map((name) => applying([simple()], gateway, name).ingresses);
    const held = routingOf(second).routes.map(heldRoute);
    assert.equal(routingOf([...first, ...second], held).routes[0].site.project, "b");
  });
});

describe("an apply refuses", () => {
  const check = (manifest, workloadOf = gateway) => checkIngresses(applying([manifest], workloadOf), workloadOf);
  const proxy = { name: "proxy", live: true, labels: {}, ports: [{ port: 443, protocol: "tcp" }] };
  for (const [what, attempt, message] of [
    ["a host with a port", () => rulesOf(ingress("web", [["a.com:80", "/", "web:80"]])), /rules\[0].host must be/],
    ["a star inside a host", () => rulesOf(ingress("web", [["a.*.com", "/", "web:80"]])), /host must be/],
    ["no rule", () => rulesOf(ingress("web", [])), /spec needs a rule/],
    [
      "two paths at once",
      () =>
        rulesOf(
          ingress(
            "web",
            ["a", "b"].map((path) => ["a.com", path, "web:80"]),
          ),
        ),
      /2 things/,
    ],
    ["a private class", () => rulesOf(simple({ ingressClassName: "nginx-internal" })), /open to every client/],
    ["a port that the Service lacks", () => check(ingress("web", [["a.com", "/", "web:81"]])), /service names port 81/],
    ["a headless Service", () => check(simple(), (name) => gateway(name, {})), /service is web, which is headless/],
    [
      "a wildcard with no Secret",
      () => check(ingress("web", [["*.a.com", "/", "web:80"]], { tls: [{ hosts: ["*.a.com"], secretName: "x" }] })),
      /spec.tls\[0] needs a Secret/,
    ],
    [
      "one path for two Services",
      () => routesOf(simple(), ingress("api", [["a.com", "/", "api:80"]])),
      /app.yaml:\d+: .* cannot have http:\/\/a.com, which Ingress web of namespace shop \(app.yaml:\d+\) has/,
    ],
    [
      "ports that a proxy has",
      () => refuseIngressOnHeldPorts({ ...applying([simple()]), containers: [proxy] }),
      /app.yaml:2: kind is Ingress, .* container proxy has port 443/,
    ],
    [
      "a Swarm",
      () => refuseObject(read(simple()).objects[0]),
      /app.yaml:2: kind Ingress cannot be honoured on a Swarm/,
    ],
    [
      "one path in two namespaces of the same files",
      () => {
        const manifests = new Map(read(simple(), simple()).objects.map((one, index) => [`n${index}`, [one]]));
        INGRESS.manifest.goals(manifests.get("n1"), { session: { project: "n1", context: { manifests } } });
      },
      /repeats the host and path of app.yaml:\d+, in another namespace/,
    ],
    ["a misspelt setting", () => withoutIgnoredIngresses([], { ORCHESTRATE_INGRESS: "no" }), /can only be ignore/],
  ])
    it(what, () => assert.throws(attempt, message));
});

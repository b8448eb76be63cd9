import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { parse } from "yaml";
import { failureIn } from "../../src/traffic/edge/certificates.ts";
import { concernsEdge, plannedRoutes, refuseHeldPorts, siteSteps } from "../../src/traffic/edge/plan.ts";
import { addressOf, parseDomain, routingOf, sitesIn } from "../../src/traffic/edge/sites.ts";
import { tableOf } from "../../src/traffic/edge/table.ts";
import { traefikSettings } from "../../src/traffic/edge/traefik.ts";
import { planExpose } from "../../src/traffic/expose/plan.ts";
import { readSettings } from "../../src/traffic/gateway/settings.ts";

describe("a domain", () => {
  for (const [text, address] of Object.entries({
    "Shop.Example.COM.": "https://shop.example.com",
    "https://example.com/api/": "https://example.com/api",
    "bücher.example": "https://xn--bcher-kva.example",
    localhost: "https://localhost",
  }))
    it(`${text} is ${address}`, () => assert.equal(addressOf(parseDomain(text)), address));

  const bad = [
    "*.example.com",
    "shop",
    "a.com:8443",
    "http://a.com",
    "10.0.0.1",
    "a..com",
    "-a.com",
    "a_b.com",
    "a.com b.com",
  ];
  for (const text of [
    ...bad,
    "a.com/..",
    "a.com/a//b",
    "a.com/*",
    "a.com/1/2/3/4/5",
    "a.com/{env.X}",
    "a.com,b.com",
    "a.com/`",
  ])
    it(`${text} is refused`, () => assert.equal(parseDomain(text), undefined));
});

const labelsOf = (domains, more) => ({
  "docker-orchestrate.gateway-for": "web",
  "docker-orchestrate.domains": domains,
  "docker-orchestrate.domain-port": "8080",
  ...more,
});
const gateway = (project, domains, { labels, ...more } = {}) => ({
  ...{
    id: `${project}-${domains}`,
    name: `${project}-web-gateway-1`,
    project,
    live: true,
    ports: [],
    networks: {},
    ...more,
  },
  labels: labelsOf(domains, {
    "com.docker.compose.service": "web-gateway",
    "com.docker.compose.oneoff": "False",
    ...labels,
  }),
});
const owners = ({ routes }) => routes.map((route) => `${addressOf(route)} ${route.site.project}`);

describe("routes", () => {
  it("come from the gateway that runs, and else from one that is stopped", () => {
    const all = [
      gateway("a", "failed.com", { live: false }),
      gateway("a", "a.com"),
      gateway("b", "b.com", { live: false }),
    ];
    assert.deepEqual(owners(routingOf(sitesIn(all))), ["https://a.com a", "https://b.com b"]);
  });

  it("leave out what plain Compose let through, a one-off, and what Traefik serves", () => {
    const all = [
      gateway("a", "../x,a.com,"),
      gateway("b", "b.com", { labels: { "docker-orchestrate.domain-port": "x" } }),
      gateway("c", "c.com", { labels: { "com.docker.compose.oneoff": "True" } }),
      gateway("d", "d.com", { labels: { "docker-orchestrate.served-by": "Traefik" } }),
    ];
    assert.deepEqual(owners(routingOf(sitesIn(all))), ["https://a.com a"]);
  });

  it("stay with the project that has them, in whatever order the gateways were made", () => {
    const both = [gateway("a", "x.com"), gateway("b", "x.com")];
    for (const all of [both, both.toReversed()])
      assert.deepEqual(owners(routingOf(sitesIn(all), [{ host: "x.com", path: "", project: "b", service: "web" }])), [
        "https://x.com b",
      ]);
  });

  it("change what the issuer reads only when a host or its authority changes", () => {
    const issuing = (...all) => tableOf(routingOf(sitesIn(all)).routes, new Map()).summary.issuing;
    const first = issuing(gateway("a", "a.com"));
    assert.equal(issuing(gateway("a", "a.com"), gateway("b", "a.com/b")), first);
    assert.notEqual(
      issuing(gateway("a", "a.com", { labels: { "docker-orchestrate.acme-server": "https://ca/dir" } })),
      first,
    );
  });
});

describe("a plan", () => {
  const goal = (name, definition) => ({ count: 1, workload: { name, definition } });
  const facts = (domains, containers, ...more) => ({
    ...{ project: "new", removals: {}, containers },
    goals: [goal("web-gateway", { labels: labelsOf(domains) }), ...more],
  });

  it("says whose requests a longer prefix takes", () => {
    const routes = plannedRoutes(facts("a.com/blog", [gateway("a", "a.com")]));
    assert.match(siteSteps("new", routes)[0].cause, /no longer to service web of project a$/);
  });

  it("refuses a domain of a project that is stopped", () =>
    assert.throws(() => plannedRoutes(facts("a.com", [gateway("a", "a.com", { live: false })])), /of project a has/));

  it("refuses a service of its own that is to publish port 443", () => {
    const admin = goal("admin", { ports: [{ target: 1, published: "443" }] });
    assert.throws(() => refuseHeldPorts(facts("a.com", [], admin)), /admin publishes port 443/);
  });

  it("leaves the edge alone when it only scales the service behind a site", () =>
    assert.equal(
      concernsEdge({ project: "a", removals: {}, goals: [goal("web", {})], containers: [gateway("a", "a.com")] }),
      false,
    ));
});

for (const [error, cause] of [
  ["HTTP 400 urn:ietf:params:acme:error:dns - NXDOMAIN looking up A", /no DNS record/],
  ["HTTP 400 urn:ietf:params:acme:error:connection - Timeout during connect", /could not connect/],
  ["HTTP 429 urn:ietf:params:acme:error:rateLimited - too many", /rate limit/],
  ["tls: failed to verify certificate: x509: unknown authority", /--acme-root/],
  ["something new", /^Caddy says: something new$/],
])
  it(`a missing certificate is explained for ${error}`, () => {
    const log = ["b.com", JSON.stringify({ msg: "could not get certificate from issuer", identifier: "a.com", error })];
    assert.match(failureIn(log, "a.com"), cause);
    assert.equal(failureIn(log, "b.com"), undefined);
  });

for (const [form, text] of Object.entries({
  flags: "traefik --providers.docker=true --certificatesResolvers.le.acme.email=a@b.c",
  variables: "TRAEFIK_PROVIDERS_DOCKER=true\nTRAEFIK_CERTIFICATESRESOLVERS_LE_ACME_EMAIL=a@b.c",
  YAML: "providers:\r\n  docker: {}\r\ncertificatesResolvers:\r\n  # old:\r\n  le:\r\n    acme: {}",
  TOML: "[providers.docker]\n[certificatesResolvers.le.acme]",
}))
  it(`Traefik's resolver is found in ${form}`, () =>
    assert.deepEqual(traefikSettings(text), { readsLabels: true, hasPort443: false, resolver: "le" }));

describe("expose --domain", () => {
  const expose = (body, web, { options, ...rest } = {}) =>
    planExpose({
      model: { name: "shop", services: { web } },
      files: [{ path: "/shop/compose.yaml", text: `services:\n  web:\n    image: a\n${body}` }],
      ...{ directory: "/shop", service: "web", options: { domains: ["a.com"], ...options }, ...rest },
    });
  const settingsIn = ({ files }) => parse(files[0].after).services.web["x-gateway"];
  const port = (published, target) => ({ published, target, protocol: "tcp" });
  const SITE = { domains: ["a.com"], expose: [3000], mode: "http" };

  for (const [name, [wanted, ...input]] of Object.entries({
    "port 80": [SITE, '    ports: ["80:3000"]\n', { ports: [port("80", 3000)] }],
    "a variable that is 80 by default": [SITE, '    ports: ["${PORT:-80}:3000"]\n', { ports: [port("80", 3000)] }],
    "the long form": [SITE, "    ports:\n      - { target: 3000, published: 80 }\n", { ports: [port("80", 3000)] }],
    "another port, which stays": [
      { ports: ["8080:3000"], domains: ["a.com"], mode: "http" },
      '    ports: ["8080:3000"]\n',
      { ports: [port("8080", 3000)] },
    ],
    "a gateway on port 80": [
      SITE,
      '    x-gateway:\n      ports: ["80:3000"]\n      mode: http\n',
      { "x-gateway": { ports: ["80:3000"], mode: "http" } },
    ],
    "the Dockerfile": [SITE, "", {}, { builtPorts: [3000], imagePorts: [80] }],
    "the health check, among the image's ports": [
      SITE,
      "",
      { healthcheck: { test: ["CMD", "curl", "http://localhost:3000/"] } },
      { imagePorts: [80, 3000] },
    ],
  }))
    it(`finds the port from ${name}`, () => assert.deepEqual(settingsIn(expose(...input)), wanted));

  it("asks for a port that it cannot tell, and refuses a Swarm", () => {
    assert.throws(() => expose("", {}), /Nothing tells on which port/);
    assert.throws(() => expose("", { expose: ["80", "90"] }), /ports 80, 90, and a domain leads to one/);
    assert.throws(() => expose("", { expose: ["80"] }, { swarm: true }), /cannot have a domain on a Swarm/);
  });

  for (const [settings, message] of [
    [{ domains: "a.com" }, /domains must be a list/],
    [{ domains: [""] }, /domains must be a list/],
    [{ mode: "tcp" }, /need a port to be carried as HTTP/],
    [{ expose: [1, 2] }, /the ports 1, 2/],
    [{ acme_server: "http://ca" }, /https:\/\/ URL/],
    [{ certificate: "c", ports: ["8443:3000"] }, /would be plain HTTP/],
  ])
    it(`a deploy refuses ${JSON.stringify(settings)}`, () =>
      assert.throws(() => readSettings("web", { "x-gateway": { ...SITE, ...settings } }), message));
});

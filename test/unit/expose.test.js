import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPatch, parsePatch } from "diff";
import { parse } from "yaml";
import { planExpose } from "../../src/traffic/expose/plan.ts";

const PORT = { target: 8080, published: "80", protocol: "tcp" };
const INCLUDE = "include:\n  - compose.web-gateway.yaml\n\n";
const OWN_LABEL = "docker-orchestrate.gateway-for=web";
const RULE = "traefik.http.routers.a.rule";
const SERVER = "traefik.http.services.a.loadbalancer.server";
const ROUTED = { [RULE]: "Host(`a`)", [`${SERVER}.port`]: "8080" };

/** `web` is the service as Compose resolves it from the texts. */
function plan(texts, { web = { ports: [PORT] }, services, configs, options = { mode: "http" }, ...rest } = {}) {
  const files = [texts].flat().map((text, index) => ({ path: `/shop/${index}.yaml`, text }));
  const model = { name: "shop", services: { web, ...services }, configs };
  return planExpose({ model, files, directory: "/shop", service: "web", options, ...rest });
}
const gatewayIn = (text) => parse(text).services["web-gateway"];
const gatewayOf = ({ files }) => gatewayIn(files.at(-1).after);
const web = (body) => `services:\n  web:\n    image: a\n${body}`;

const EDITS = {
  "comments and variables, which stay as they are": {
    before: `# top\n${web('    # public\n    ports:\n      - "${PORT:-80}:8080" # why\n\n    # next\n    init:   true\n')}`,
    after: `# top\n${INCLUDE}${web("    # public\n\n    # next\n    init:   true\n")}`,
    ports: ["${PORT:-80}:8080"],
  },
  "CRLF and a BOM": {
    before: `\uFEFF${web("    ports:\n    - 80:8080\n").replaceAll("\n", "\r\n")}`,
    after: `\uFEFF${(INCLUDE + web("")).replaceAll("\n", "\r\n")}`,
  },
  "no final newline": { before: web("    ports: [80:8080]"), after: INCLUDE + web("") },
  "long syntax": {
    before: web("    ports:\n      - target: 8080\n        published: 80\n  db: {image: b}\n"),
    after: INCLUDE + web("  db: {image: b}\n"),
    ports: [{ target: 8080, published: 80 }],
  },
  "flow style": {
    before: 'services:\n  web: { ports: ["80:8080"], image: a }\n',
    after: `${INCLUDE}services:\n  web: { image: a }\n`,
  },
  "JSON syntax": {
    before: '{"services": {"web": {"image": "a", "ports": ["80:8080"]}}}',
    after: '{"include":["compose.web-gateway.yaml"], "services": {"web": {"image": "a"}}}',
  },
  "an existing include": {
    before: `include:\n- path: db.yaml # data\n${web("    ports: [80:8080]\n")}`,
    after: `include:\n- path: db.yaml # data\n- compose.web-gateway.yaml\n${web("")}`,
  },
  "an existing include in flow style": {
    before: `include: [db.yaml]\n${web("    ports: [80:8080]\n")}`,
    after: `include: [db.yaml, "compose.web-gateway.yaml"]\n${web("")}`,
  },
  "a merge key with no ports in it": {
    before: `x-a: &a {init: true}\n${web("    <<: *a\n    ports: [80:8080]\n")}`,
    after: `x-a: &a {init: true}\n${INCLUDE}${web("    <<: *a\n")}`,
  },
  "labels in a list": {
    before: web(
      `    labels:\n      - traefik.http.routers.\${N}.rule=Host(\`\${H}\`)\n      - team=x\n      - ${SERVER}.port=8080\n`,
    ),
    after: INCLUDE + web("    labels:\n      - team=x\n      - traefik.enable=false\n"),
    resolved: { labels: { ...ROUTED, team: "x" } },
    labels: ["traefik.http.routers.${N}.rule=Host(`${H}`)", `${SERVER}.port=8080`],
    ports: null,
  },
  "labels in a map": {
    before: web(`    labels:\n      traefik.enable: true\n      ${RULE}: Host(\`a$$\`)\n      ${SERVER}.port: 8080\n`),
    after: INCLUDE + web('    labels:\n      traefik.enable: "false"\n'),
    resolved: { labels: { ...ROUTED, "traefik.enable": "true" } },
    labels: ["traefik.enable=true", `${RULE}=Host(\`a$$\`)`, `${SERVER}.port=8080`],
    ports: null,
  },
  "labels in flow style": {
    before: web(`    labels: ["${RULE}=Host(\`a\`)", team=x, ${SERVER}.port=8080]\n`),
    after: INCLUDE + web('    labels: [team=x, "traefik.enable=false"]\n'),
    resolved: { labels: ROUTED },
    labels: [`${RULE}=Host(\`a\`)`, `${SERVER}.port=8080`],
    ports: null,
  },
};
for (const [name, { before, after, resolved, ports = ["80:8080"], labels = [] }] of Object.entries(EDITS)) {
  test(`edits a file with ${name}`, () => {
    const result = plan(before, { web: resolved });
    assert.equal(result.files?.[0].after, after, result.reason);
    assert.deepEqual(gatewayOf(result).ports ?? null, ports);
    assert.deepEqual(gatewayOf(result).labels, [OWN_LABEL, ...labels]);
    assert.deepEqual(
      parsePatch(result.diff).map((patch, index) => applyPatch(result.files[index].before ?? "", patch)),
      result.files.map((file) => file.after),
    );
  });
}

test("an override file keeps its own ports, with their tag", () => {
  const result = plan([web("    ports: [81:9090]\n"), "services:\n  web:\n    ports: !override\n      - 80:8080\n"]);
  assert.equal(result.files[1].after, "services:\n  web-gateway:\n    ports: !override\n      - 80:8080\n");
  assert.deepEqual(gatewayOf(result).ports, ["81:9090"]);
  assert.match(result.files[2].after, /bind :8080.*bind :9090/s);
});

const BY_HAND = {
  "an alias": [`x-p: &p [80:8080]\n${web("    ports: *p\n")}`, /anchor/],
  "an anchor on the ports": [web("    ports: &p [80:8080]\n"), /anchor/],
  "a merge key": [`x-a: &a {ports: [80:8080]}\n${web("    <<: *a\n")}`, /merge key/],
  "a service that others copy": ["services:\n  web: &w {ports: [80:8080]}\n  job: *w\n", /&w/],
  "a service that others extend": [web("    ports: [80:8080]\n  job: {extends: web}\n"), /extends web/],
  "an extended file": [web("    extends: {file: base.yaml, service: web}\n"), /extended/],
  "an included file": ["include: [web.yaml]\n", /included/],
  "two documents": [`${web("    ports: [80:8080]\n")}---\nname: shop\n`, /one YAML document/],
};
for (const [name, [text, reason]] of Object.entries(BY_HAND)) {
  test(`gives text to paste for ${name}`, () => {
    const result = plan(text);
    assert.match(result.reason, reason);
    assert.deepEqual(gatewayIn(result.paste).ports, ["80:8080"]);
  });
}

test("text to paste keeps a dollar sign in a label as text", () => {
  const labels = { ...ROUTED, "traefik.http.middlewares.a.basicauth.users": "u:$apr1$x" };
  const { paste } = plan(web("    label_file: labels\n"), { web: { labels } });
  assert.equal(gatewayIn(paste).labels.at(-1), "traefik.http.middlewares.a.basicauth.users=u:$$apr1$$x");
});

const REFUSED = {
  UDP: [{ web: { ports: [{ ...PORT, protocol: "udp" }] } }, /8080 over UDP/],
  "host networking": [{ web: { network_mode: "host" } }, /network_mode: host/],
  "no port": [{ web: {} }, /publishes no port/],
  "an unknown service": [{ service: "api" }, /no service named api/],
  "a name that is taken": [{ services: { "web-gateway": {} } }, /already has/],
  "a port that Traefik guesses": [{ web: { labels: { [RULE]: "x" } } }, /which port/],
  "the gateway's own port": [{ web: {}, options: { mode: "tcp", ports: [{ target: 61999 }] } }, /61999/],
};
for (const [name, [input, message]] of Object.entries(REFUSED)) {
  test(`refuses ${name}`, () => assert.throws(() => plan(web(""), input), { kind: "refused", message }));
}

test("a second run changes nothing", () => {
  const services = { front: { labels: { "docker-orchestrate.gateway-for": "web" } } };
  assert.deepEqual(plan(web(""), { services }), { kind: "already-exposed", gateway: "front" });
});

test("asks for the modes that it lacks", () => {
  const options = { ports: [{ target: 9000 }], modes: { 8080: "http" } };
  assert.deepEqual(plan(web(""), { options }), { kind: "needs-mode", targets: [9000] });
});

test("the gateway has the service's networks and profiles, and the ports of --port", () => {
  const result = plan(web(""), {
    web: { networks: { front: null, back: { aliases: ["x"] } }, profiles: ["prod"] },
    options: { mode: "tcp", image: "mine", ports: [{ target: 80, published: "81" }, { target: 82 }] },
  });
  const { image, networks, profiles, ports, depends_on } = gatewayOf(result);
  assert.deepEqual(
    [image, networks, profiles, ports, depends_on],
    ["mine", ["front", "back"], ["prod"], ["81:80"], undefined],
  );
  assert.match(result.files[1].after, /bind :82/);
});

const DEFAULT_PORT = "traefik.http.services.web-shop.loadbalancer.server.port=3000";
const TRAEFIK_DEFAULTS = {
  "name, port and rule": [
    { "traefik.enable": "true" },
    [],
    [DEFAULT_PORT, "traefik.http.routers.web-shop.rule=Host(`web-shop`)"],
  ],
  "port alone": [{ [RULE]: "x" }, [], [DEFAULT_PORT]],
  "no label at all, and a rule template": [
    {},
    ["--providers.docker.defaultRule=Host(`{{ normalize .Name }}.test`)"],
    [DEFAULT_PORT, "traefik.http.routers.web-shop.rule=Host(`web-shop.test`)"],
  ],
  "a TCP router": [{ "traefik.tcp.routers.a.rule": "x" }, [], [DEFAULT_PORT.replace("http", "tcp")]],
};
for (const [name, [labels, command, added]] of Object.entries(TRAEFIK_DEFAULTS)) {
  test(`writes out Traefik's defaults: ${name}`, () => {
    const result = plan(web(`    labels: ${JSON.stringify(labels)}\n`), {
      web: { labels },
      services: { traefik: { command } },
      imagePorts: [9000, 3000],
      options: {},
    });
    const moved = Object.entries(labels).map((entry) => entry.join("="));
    assert.deepEqual(gatewayOf(result).labels, [OWN_LABEL, ...added, ...moved]);
    assert.deepEqual(parse(result.files[0].after).services.web.labels, { "traefik.enable": "false" });
  });
}

const NGINX = {
  proxy_pass: ["proxy_pass http://web:3000/;", 3000],
  "an upstream of the same name": ["upstream web { server web:3000; } proxy_pass http://web;", 3000],
  "no port": ["proxy_pass http://web;", 80],
  "another service as its upstream": ["proxy_pass http://web2:3000; # proxy_pass http://web;"],
  "configuration that cannot be read": ["", undefined, /links: \[web-gateway:web\]/],
};
for (const [name, [text, port, note = /^$/]] of Object.entries(NGINX)) {
  test(`an nginx with ${name} ${port ? "is" : "is not"} linked to the gateway`, () => {
    const { files, notes } = plan(web("    ports: [80:8080]\n  proxy:\n    image: nginx\n"), {
      services: { proxy: { image: "nginx" } },
      mounted: [{ service: "proxy", text }],
    });
    assert.deepEqual(parse(files[0].after).services.proxy.links, port && ["web-gateway:web"]);
    assert.deepEqual(files[1].after.match(/(?<=bind :)\d+/g).map(Number), port ? [8080, port] : [8080]);
    assert.match(notes.join(), note);
  });
}

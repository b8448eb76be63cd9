import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPatch, parsePatch } from "diff";
import { parse } from "yaml";
import { planExpose } from "../../src/traffic/expose/plan.ts";

const PORT = { target: 8080, published: "80", protocol: "tcp" };
const INCLUDE = "include:\n  - compose.web-gateway.yaml\n\n";
const OWN_LABEL = "docker-orchestrate.gateway-for=web";
const NETWORK_LABEL = "traefik.docker.network=${COMPOSE_PROJECT_NAME}_default";
const RULE = "traefik.http.routers.a.rule";
const SERVER = "traefik.http.services.a.loadbalancer.server";
const ROUTED = { [RULE]: "Host(`a`)", [`${SERVER}.port`]: "8080" };

/** `web` is the service as Compose resolves it from the texts. */
function plan(
  texts,
  { web = { ports: [PORT] }, services, configs, networks, options = { mode: "http" }, ...rest } = {},
) {
  const files = [texts].flat().map((text, index) => ({ path: `/shop/${index}.yaml`, text }));
  const model = { name: "shop", services: { web, ...services }, configs, networks };
  return planExpose({ model, files, directory: "/shop", service: "web", options, ...rest });
}
const gatewayIn = (text) => parse(text).services["web-gateway"];
const gatewayOf = ({ files }) => gatewayIn(files.at(-1).after);
const web = (body) => `services:\n  web:\n    image: a\n${body}`;

const settingsIn = ({ files }) => parse(files[0].after).services.web["x-gateway"];
/** The text without the lines that every edit adds to the service. */
const withoutOurs = (text) =>
  text
    .replace(/^ {4}x-gateway:\r?\n( {6}.*\r?\n)+/m, "")
    .replace(/^ {4}networks: \[default, web-gateway\]\r?\n/m, "")
    .replace(/, "x-gateway":\{.*?\}, "networks":\["default","web-gateway"\]/, "");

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
    after: INCLUDE + web("    labels:\n      - traefik.enable=false\n"),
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
    assert.equal(result.kind, "edit", result.reason);
    assert.equal(withoutOurs(result.files[0].after), after);
    assert.deepEqual([settingsIn(result).ports ?? null, settingsIn(result).labels ?? []], [ports, labels]);
    assert.deepEqual(gatewayOf(result).ports ?? null, ports);
    assert.deepEqual(gatewayOf(result).labels, [OWN_LABEL, ...(labels.length > 0 ? [NETWORK_LABEL] : []), ...labels]);
    assert.deepEqual(
      parsePatch(result.diff).map((patch, index) => applyPatch(result.files[index].before ?? "", patch)),
      [result.files[0].after],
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
    assert.deepEqual(parse(result.paste), { "x-gateway": { ports: ["80:8080"], mode: "http" } });
  });
}

test("networks from an anchor are copied, so that no other service joins the gateway's", () => {
  for (const use of ["<<: *app", "networks: *nets"]) {
    const text = `x-app: &app {networks: &nets [back]}\n${web(`    ${use}\n    ports: [80:8080]\n  job: {<<: *app}\n`)}`;
    const { services } = parse(plan(text, { web: { ports: [PORT], networks: { back: null } } }).files[0].after, {
      merge: true,
    });
    assert.deepEqual([services.web.networks, services.job.networks], [["back", "web-gateway"], ["back"]]);
  }
});

test("settings that were pasted into a file that cannot be edited get their generated file, and the last steps", () => {
  const settings = { ports: ["80:8080"], mode: "http" };
  const result = plan(`${web(`    x-gateway: ${JSON.stringify(settings)}\n`)}---\nname: shop\n`, {
    web: { "x-gateway": settings },
  });
  assert.deepEqual([result.files.length, gatewayOf(result).ports], [1, ["80:8080"]]);
  assert.match(result.notes.join(), /Add web-gateway to the networks of web.*include: \[compose.web-gateway.yaml\]/);
});

test("text to paste keeps a dollar sign in a label as text", () => {
  const labels = { ...ROUTED, "traefik.http.middlewares.a.basicauth.users": "u:$apr1$x" };
  const { paste } = plan(web("    label_file: labels\n"), { web: { labels } });
  assert.equal(parse(paste)["x-gateway"].labels.at(-1), "traefik.http.middlewares.a.basicauth.users=u:$$apr1$$x");
});

const REFUSED = {
  UDP: [{ web: { ports: [{ ...PORT, protocol: "udp" }] } }, /8080 over UDP/],
  "host networking": [{ web: { network_mode: "host" } }, /network_mode: host/],
  "no port": [{ web: {} }, /publishes no port/],
  "an unknown service": [{ service: "api" }, /no service named api/],
  "a name that is taken": [{ services: { "web-gateway": {} } }, /already has/],
  "a port that Traefik guesses": [{ web: { labels: { [RULE]: "x" } } }, /which port/],
  "plain HTTP on port 443": [{ web: { ports: [{ ...PORT, published: "443" }] } }, /takes TLS/],
  "the gateway's own port": [{ web: {}, options: { mode: "tcp", ports: [{ target: 61999 }] } }, /61999/],
};
for (const [name, [input, message]] of Object.entries(REFUSED)) {
  test(`refuses ${name}`, () => assert.throws(() => plan(web(""), input), { kind: "refused", message }));
}

/** Plans again on what a first plan left, with the model that Compose would make of that. */
function again({ files }, { generated = files.at(-1).after, web: more, ...rest } = {}) {
  const { networks, ...definition } = parse(files[0].after).services.web;
  const keyed = (list) => Object.fromEntries(list.map((key) => [key, null]));
  const gateway = { labels: { "docker-orchestrate.gateway-for": "web" }, networks: keyed(networks) };
  const resolved = { ...definition, networks: keyed(networks), ...more };
  return plan(files[0].after, { web: resolved, services: { "web-gateway": gateway }, generated, ...rest });
}

test("a second run changes nothing, however the generated file was saved since", () => {
  const first = plan(web("    ports: [80:8080]\n"));
  for (const generated of [first.files[1].after.replaceAll("\n", "\r\n"), JSON.stringify(parse(first.files[1].after))])
    assert.equal(again(first, { generated }).kind, "already-exposed");
});

test("a second run adds what its flags say, and a mode only to the port that it names", () => {
  const options = {
    ports: [{ target: 5432, published: "5432" }],
    mode: "tcp",
    sticky: true,
    trustedProxies: ["10.0.0.0/8"],
  };
  const second = again(plan(web("    ports: [80:8080]\n")), { options });
  assert.deepEqual(settingsIn(second), {
    ports: ["80:8080", "5432:5432"],
    mode: { 8080: "http", 5432: "tcp" },
    sticky: true,
    trusted_proxies: ["10.0.0.0/8"],
  });
  assert.equal(again(second, { options }).kind, "already-exposed");
});

test("the generated file of a service with two ports and a probe has at most 100 lines, and no Lua", () => {
  const healthcheck = { test: ["CMD", "curl", "localhost/up"] };
  const ports = [
    { target: 80, published: "80" },
    { target: 81, published: "81", host_ip: "127.0.0.1" },
  ];
  const text = plan(web("    ports: [80:80, 127.0.0.1:81:81]\n"), { web: { ports, healthcheck } }).files[1].after;
  assert.ok(text.trimEnd().split("\n").length <= 100, text);
  assert.doesNotMatch(text, /lua/i);
});

test("the probe comes from the image's health check too, and never has a secret", () => {
  const imageCheck = ["CMD-SHELL", "curl -f http://localhost:8080/up"];
  assert.equal(settingsIn(plan(web("    ports: [80:8080]\n"), { imageCheck })).probe, "http://localhost:8080/up");
  const healthcheck = { test: ["CMD", "curl", "localhost:8080/up?token=Zk4hT8nB6y"] };
  const { files } = plan(web("    ports: [80:8080]\n"), {
    web: { ports: [PORT], healthcheck },
  });
  assert.match(files[1].after, /uri \/up ver/);
});

test("with a certificate, 443 takes TLS and 80 stays plain", () => {
  const ports = [PORT, { ...PORT, published: "443" }];
  const result = plan(web("    ports: [80:8080, 443:8080]\n"), {
    web: { ports },
    options: { mode: "http", certificate: "./site.pem" },
  });
  assert.deepEqual(gatewayOf(result).ports, ["80:8080", "443:61994"]);
  assert.match(result.files[1].after, /bind :8080\n.*bind :61994 ssl crt \/run\/secrets\/web-gateway-certificate /s);
  assert.deepEqual(parse(result.files[0].after).secrets, { "web-gateway-certificate": { file: "./site.pem" } });
});

test("the labels of caddy-docker-proxy move, and tell the port and that sessions stick", () => {
  const labels = {
    caddy: "a.example",
    "caddy.reverse_proxy": "{{upstreams 3000}}",
    "caddy.reverse_proxy.lb_policy": "cookie",
    "caddy_1.reverse_proxy": "web:3001",
    team: "x",
  };
  const result = plan(web(`    labels: ${JSON.stringify(labels)}\n`), { web: { labels }, options: {} });
  assert.deepEqual(settingsIn(result), {
    expose: [3001, 3000],
    mode: "http",
    sticky: true,
    labels: [
      "caddy=a.example",
      "caddy.reverse_proxy={{upstreams 3000}}",
      "caddy.reverse_proxy.lb_policy=cookie",
      "caddy_1.reverse_proxy=web-gateway:3001",
    ],
  });
  assert.deepEqual(parse(result.files[0].after).services.web.labels, { team: "x" });
});

test("the variables of nginx-proxy move, with the port that it took from the image", () => {
  const environment = { VIRTUAL_HOST: "a.example", LETSENCRYPT_HOST: "a.example", DEBUG: "1" };
  const text = web("    environment:\n      VIRTUAL_HOST: ${HOST}\n      LETSENCRYPT_HOST:\n      DEBUG: 1\n");
  const result = plan(text, { web: { environment }, imagePorts: [3000], options: {} });
  assert.deepEqual(gatewayOf(result).environment, ["VIRTUAL_PORT=3000", "VIRTUAL_HOST=${HOST}", "LETSENCRYPT_HOST"]);
  assert.deepEqual(parse(result.files[0].after).services.web.environment, { DEBUG: 1 });
  assert.match(
    plan(web("    env_file: .env\n"), { web: { environment }, options: {} }).reason,
    /VIRTUAL_HOST in the environment/,
  );
});

test("Traefik is told which of several networks to use, unless it has been", () => {
  const labelsWith = (labels, services) =>
    gatewayOf(
      plan(web(`    networks: [back, proxy]\n    labels: ${JSON.stringify(labels)}\n`), {
        web: { labels, networks: { back: null, proxy: null } },
        networks: { back: { name: "shop_back" }, proxy: { name: "edge", external: true } },
        services,
      }),
    ).labels.filter((label) => label.includes("docker.network"));
  assert.deepEqual(labelsWith(ROUTED), ["traefik.docker.network=edge"]);
  assert.deepEqual(labelsWith({ ...ROUTED, "traefik.docker.network": "mine" }), ["traefik.docker.network=mine"]);
  assert.deepEqual(labelsWith(ROUTED, { traefik: { command: ["--providers.docker.network=edge"] } }), []);
});

test("asks for the modes that it lacks", () => {
  const options = { ports: [{ target: 9000 }], modes: { 8080: "http" } };
  assert.deepEqual(plan(web(""), { options }), { kind: "needs-mode", targets: [9000] });
});

test("the gateway has the service's networks and profiles, and the ports of --port", () => {
  const result = plan(web("    networks: {front: , back: {aliases: [x]}}\n"), {
    web: { networks: { front: null, back: { aliases: ["x"] } }, profiles: ["prod"] },
    options: { mode: "tcp", image: "mine", ports: [{ target: 80, published: "81" }, { target: 82 }] },
  });
  const { image, networks, profiles, ports, depends_on } = gatewayOf(result);
  assert.deepEqual(
    [image, networks, profiles, ports, depends_on],
    ["mine", ["front", "back", "web-gateway"], ["prod"], ["81:80"], undefined],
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
    assert.deepEqual(gatewayOf(result).labels, [OWN_LABEL, NETWORK_LABEL, ...added, ...moved]);
    assert.match(JSON.stringify(parse(result.files[0].after).services.web.labels), /^.{2}traefik.enable\W+false.{2}$/);
  });
}

const CALLERS = {
  "an nginx that names another port": [
    { image: "nginx" },
    "proxy_pass http://web:3000;",
    ["web-gateway:web"],
    [3000, 8080],
  ],
  "an nginx that names another service": [{ image: "nginx" }, "proxy_pass http://web2:3000;"],
  "a Caddy that names an alias": [{ image: "caddy:2" }, "reverse_proxy shop:8080", ["web-gateway:shop"]],
  "a proxy whose configuration cannot be read": [
    { image: "nginx" },
    "",
    undefined,
    undefined,
    /links: \[web-gateway:web\]/,
  ],
  "a service that calls the port": [{ environment: { API: "http://web:8080" } }, "", ["web-gateway:web"]],
  "a service that calls another port": [{ command: ["scrape", "web:9090"] }, ""],
  "a service that calls both": [
    { command: ["web:8080", "web:9090"] },
    "",
    undefined,
    undefined,
    /also calls port 9090/,
  ],
  "a service on another network": [{ command: ["web:8080"], networks: { far: null } }, ""],
};
for (const [
  name,
  [caller, text, links, ports = [8080], note = links ? /stands for the gateway/ : /^$/],
] of Object.entries(CALLERS)) {
  test(`${name} ${links ? "is" : "is not"} linked to the gateway`, () => {
    const { files, notes } = plan(web("    ports: [80:8080]\n  caller:\n    image: a\n"), {
      web: { ports: [PORT], networks: { default: { aliases: ["shop"] } } },
      services: { caller },
      configurations: [{ name: "caller", text }],
    });
    assert.deepEqual(parse(files[0].after).services.caller.links, links);
    assert.deepEqual(files[1].after.match(/(?<=bind :)\d+/g).map(Number), ports);
    assert.match(notes.filter((text) => !text.includes("--probe")).join(), note);
  });
}

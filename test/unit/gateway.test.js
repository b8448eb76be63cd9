import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { modeOf } from "../../src/traffic/expose/detect.ts";
import { DEFAULT_TUNING, haproxyConfiguration } from "../../src/traffic/gateway/configuration.ts";
import { partsOf } from "../../src/traffic/gateway/network.ts";
import { parseProbe, urlInCheck } from "../../src/traffic/gateway/probe.ts";
import { parseStatistics } from "../../src/traffic/gateway/runtime/statistics.ts";
import { defineGateway, followingDefault } from "../../src/traffic/gateway/service.ts";
import { readSettings } from "../../src/traffic/gateway/settings.ts";
import { callsIn } from "../../src/traffic/proxies/calls.ts";

const routing = (route, more) => ({
  ...DEFAULT_TUNING,
  dnsNames: ["web.net"],
  judges: true,
  routes: [{ listen: 80, target: 80, mode: "http", ...route }],
  ...more,
});

describe("the configuration", () => {
  it("keeps the listening port and the target apart", () => {
    const text = haproxyConfiguration(routing({ target: 3000, mode: "tcp" }));
    assert.match(text, /server-template ready 128 web\.net:3000 .*bind :80\n/s);
    assert.doesNotMatch(text, /forwarded/);
  });

  it("has the user's lines in their sections, ahead of the choice of a server", () => {
    const extraLines = {
      frontend: "use_backend tea if { path /tea }\r\nbind :80 ssl crt /a",
      backend: "timeout server 5s",
      "backend tea": "http-request return",
    };
    const text = haproxyConfiguration(routing({}, { extraLines }));
    assert.match(
      text,
      /^frontend port_80 from http\n {2}use_backend tea .*\n {2}bind :80 ssl crt \/a\n {2}use_backend successor/m,
    );
    assert.match(text, /^backend replicas_80 from base\n {2}timeout server 5s\n/m);
    assert.match(text, /^backend tea\n {2}http-request return\nfrontend own/m);
    assert.equal(text.match(/timeout server 5s/g).length, 1);
  });

  it("lets the gateway listen on a port below 1024", () => {
    assert.deepEqual(defineGateway("web", "image", routing()).service.sysctls, {
      "net.ipv4.ip_unprivileged_port_start": "0",
    });
  });
});

it("an image of the default line follows that line, and any other stays", () => {
  assert.deepEqual([undefined, "haproxy:3.2.9-alpine", "haproxy:3.0.1-alpine"].map(followingDefault), [
    "haproxy:3.2-alpine",
    "haproxy:3.2-alpine",
    "haproxy:3.0.1-alpine",
  ]);
});

it("a block of the engine's pools is shared out in small subnets", () => {
  assert.deepEqual(
    partsOf("192.168.16.0/22"),
    [16, 17, 18, 19].map((n) => `192.168.${n}.0/24`),
  );
  assert.deepEqual([partsOf("172.20.0.0/16").length, partsOf("10.0.3.0/24"), partsOf("")], [256, [], []]);
});

describe("the probe that a health check gives", () => {
  for (const [command, url] of [
    ["curl -f http://localhost:3000/up || exit 1", "http://localhost:3000/up"],
    ["wget -qO- 'http://127.0.0.1/health?full=1&a=b'", "http://127.0.0.1/health?full=1&a=b"],
    ["curl -fsS localhost:$PORT/healthz", "http://localhost:81/healthz"],
    ["curl -k https://$(hostname):${OTHER:-8443}", "https://localhost:8443"],
    [`node -e "fetch('http://web:3000/api/health').then(r => process.exit(+!r.ok))"`, "http://web:3000/api/health"],
    ["curl http://localhost:$UNSET/"],
    ["curl http://api:3000/health"],
    ["curl http://localhost.example.com/"],
    ["curl --unix-socket /run/app.sock http://localhost/health"],
    ["pg_isready -h localhost"],
  ]) {
    it(`${command} is ${url ?? "none"}`, () =>
      assert.equal(urlInCheck(["CMD-SHELL", command], "web", { PORT: "81" }), url));
  }

  it("stays one word of the configuration", () => {
    assert.equal(parseProbe("/a b'\"\n  $c\\?d=\\", 80).path, "/a%20b%27%22%20%20%24c/?d=%5C");
  });
});

describe("settings", () => {
  const read = (settings) => readSettings("web", { "x-gateway": settings });

  it("name ports in any of Compose's spellings", () => {
    const ports = ["80:8080", 9000, "[::1]:7000-7001:7000-7001/tcp", "127.0.0.1::81", { target: 82, published: "443" }];
    const settings = read({ ports, expose: ["83"], mode: { 9000: "grpc", 5432: "tcp" } });
    assert.deepEqual([...settings.modes.keys()], [8080, 9000, 7000, 7001, 81, 82, 83, 5432]);
    assert.deepEqual(
      [8080, 9000, 5432].map((port) => settings.modes.get(port)),
      ["http", "http2", "tcp"],
    );
    assert.deepEqual(
      settings.ports.map(({ loopback }) => loopback),
      [false, false, true, true, false],
    );
  });

  for (const [settings, message] of [
    [{ prob: "/a" }, /prob is not a setting/],
    [{ ports: ["53:53/udp"] }, /ports must be a list of TCP ports/],
    [{ expose: [] }, /names no port/],
    [{ mode: "udp" }, /mode must be one of/],
    [{ probe: "health" }, /probe must be a path/],
    [{ sticky: "a\n  b" }, /sticky must be/],
    [{ certificate: "a ssl" }, /certificate must be/],
    [{ trusted_proxies: ["10.0.0.0/33"] }, /trusted_proxies must be/],
    [{ max_header_size: "2m" }, /from 1k to 1m/],
    [{ drain_timeout: 5 }, /drain_timeout must be a duration/],
    [{ haproxy: ["a"] }, /haproxy must be a text/],
  ]) {
    it(`refuse ${JSON.stringify(settings)}`, () =>
      assert.throws(() => read({ expose: [80], ...settings }), { kind: "refused", message }));
  }
});

describe("a call of web", () => {
  for (const [text, ...expected] of [
    ["proxy_pass http://web:3000/;", "3000 http"],
    ["upstream web { server web:3000; } proxy_pass http://web;", "3000"],
    ["upstream app {\n server web;\n}", "80"],
    ["proxy_pass http://web;", "80 http"],
    ["fastcgi_pass web:9000; grpc_pass web:50051;", "9000 tcp", "50051 http2"],
    ["a.example {\r\n\treverse_proxy /api/* web:8080 other:1\r\n}", "8080 http"],
    ["reverse_proxy web", "80 http"],
    ["reverse_proxy {\n to h2c://web:9\n}", "9 http2"],
    ['- url: "https://web"', "443 tcp"],
    ["API=http://user:pass@web:81/v1", "81 http"],
    ["API_HOST=web\nAPI_PORT=82\nDB_PORT=5432", "82"],
    ["ROLE=web\nHOST=web"],
    ["proxy_pass http://web2:3000; proxy_pass http://my-web:1; # proxy_pass http://web;"],
    ["IMAGE=shop/web:1 URL=https://web.example.com root /srv/web;"],
  ]) {
    it(`in ${JSON.stringify(text)} is ${expected.join(", ") || "none"}`, () =>
      assert.deepEqual(
        callsIn(text, "web").map(({ port, mode = "" }) => `${port} ${mode}`.trim()),
        expected,
      ));
  }
});

it("statistics tell old workers from the one that serves, and requests from streams", () => {
  const stream = (analysers) =>
    `0x1: proto=tcpv4 src=a fe=port_80 be=replicas_80 srv=ready1 ts=00 rq[f=0h,i=0,an=8000h] rp[f=0h,i=0,an=${analysers}h,rx=]`;
  const table = (status) => [
    "# pxname,svname,scur,status,addr",
    `replicas_80,ready1,2,${status},10.0.0.2:80`,
    "replicas_80,wait,0,no check,127.0.0.1:1",
  ];
  const old = ["Stopping: 1", stream("1400000"), stream("4000000"), ...table("UP")];
  const { servers } = parseStatistics(["Stopping: 0", ...table("MAINT"), ...old]);
  assert.deepEqual(
    servers.map(({ old, state, unanswered }) => [old, state, unanswered]),
    [
      [false, "drained", 0],
      [true, "up", 1],
    ],
  );
  assert.throws(() => parseStatistics(old), /no worker that serves/);
});

for (const [reply, mode, toPreface] of [
  ["HTTP/1.1 404 Not Found\r\n\r\n", "http", "HTTP/1.1 400 Bad Request"],
  ["HTTP/1.1 400 Bad Request\r\n\r\nmissing Host header", "http"],
  ["HTTP/1.1 400 Bad Request\r\n\r\nsent to HTTPS port", "tcp"],
  ["-ERR wrong number of arguments", "tcp"],
  ["", "tcp"],
  ["", "http2", "\0\0\x06\x04\0\0\0\0\0"],
]) {
  it(`the replies ${JSON.stringify([reply, toPreface])} mean ${mode}`, () =>
    assert.equal(modeOf(reply, toPreface), mode));
}

import { setTimeout as sleep } from "node:timers/promises";
import { CADDY, NGINX, TRAEFIK } from "../../test/support/project.js";
import { until } from "../../test/support/run.js";
import { atLeast, atMost, figure, medians, section, table, targets } from "../figures.js";
import { EXPOSE, OURS, site } from "../site.js";
import { APP_CONF, megabytes, nginx, wrk } from "../wrk.js";

const SECONDS = 3;
const CONNECTIONS = 32;

const PASS = 'proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection "";';
/** The others set these by themselves. */
const FORWARD = "proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto $scheme;";

const FILES = {
  "app.conf": APP_CONF,
  "nginx.conf": nginx(
    `upstream app { server web:8080; keepalive 64; } server { listen 8080; location / { ${PASS} ${FORWARD} } }`,
  ),
  Caddyfile: ":8080 {\n\treverse_proxy web:8080\n}\n",
  "routes.yml": {
    http: {
      routers: { web: { rule: "PathPrefix(`/`)", service: "web" } },
      services: { web: { loadBalancer: { servers: [{ url: "http://web:8080" }] } } },
    },
  },
};

const PEERS = {
  nginx: { image: NGINX, volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"] },
  caddy: { image: CADDY, volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"] },
  traefik: {
    image: TRAEFIK,
    command: [
      "traefik",
      "--global.checknewversion=false",
      "--entrypoints.web.address=:8080",
      "--providers.file.filename=/routes.yml",
    ],
    volumes: ["./routes.yml:/routes.yml:ro"],
  },
};

const PATHS = {
  web: "No proxy",
  "web-gateway": "The gateway",
  nginx: "nginx, with keep-alive",
  traefik: "Traefik",
  caddy: "Caddy",
};

export async function measure(repeats) {
  const healthcheck = { test: "wget -qO- http://127.0.0.1:8080/health", interval: "30s" };
  const web = { image: NGINX, healthcheck, volumes: ["./app.conf:/etc/nginx/nginx.conf:ro"], ports: ["8080"] };
  const p = site({ services: { web } }, { ...FILES, "peers.yaml": { services: PEERS } });
  for (const command of [EXPOSE, OURS, "compose -f peers.yaml up -d"]) await p.timed(command);
  const paths = await Promise.all(
    Object.keys(PATHS).map(async (service) => {
      const [container] = await p.running(service);
      const url = `http://${container.NetworkSettings.Networks[`${p.name}_default`].IPAddress}:8080/`;
      await until(async () => (await fetch(url)).ok);
      return { service, container, url };
    }),
  );
  const take =
    ({ url }) =>
    async () => ({ ...(await wrk(url, CONNECTIONS, SECONDS)), latency: (await wrk(url, 1, 1)).latency });
  const results = await medians(repeats, Object.fromEntries(paths.map((path) => [path.service, take(path)])));
  await sleep(5000);
  for (const { service, container } of paths) results[service].memory = await megabytes(p, container);

  const ours = results["web-gateway"];
  const against = (...peers) => ours.perSecond / Math.max(...peers.map((peer) => results[peer].perSecond));
  const rows = Object.entries(results).map(([service, { perSecond, latency, memory }]) => [
    PATHS[service],
    figure(perSecond),
    figure(latency, 3),
    service === "web" ? "" : figure(memory),
  ]);
  return section(
    "What the gateway costs",
    table(["Path", "Requests a second", "Median latency (ms)", "Memory at rest (MB)"], rows),
    targets([
      atLeast("Requests a second, against the faster of Traefik and Caddy", against("traefik", "caddy"), 2),
      atLeast("The same, against nginx", against("nginx"), 0.95),
      atMost("Megabytes at rest", ours.memory, 20, 0),
      atMost(
        "Failed requests, in all runs together",
        ours.runs.reduce((sum, { failed }) => sum + failed, 0),
        0,
        0,
      ),
    ]),
  );
}

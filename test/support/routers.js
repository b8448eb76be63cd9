import { EXPOSE } from "./gateway.js";
import { send } from "./load.js";
import { app, CADDY, freePort, NGINX, project, TRAEFIK } from "./project.js";
import { docker, until } from "./run.js";

export const SOCKET = (await docker("context", "inspect", "--format={{.Endpoints.docker.Host}}")).replace(
  "unix://",
  "",
);
export const SETTINGS = {
  order: "${ORDER:-start-first}",
  failure_action: "${ON_FAILURE:-pause}",
  parallelism: "${BATCH:-1}",
};
/** It exits at once on SIGTERM, with requests in flight. */
const web = ({ update, ...rest } = {}) =>
  app({ environment: { WORK_MS: 60 }, replicas: "${N:-1}", update, rollback: { delay: "0s" }, ...rest });

const LISTENING = {
  test: "nc -w1 127.0.0.1 80 -e true",
  interval: "10s",
  start_interval: "500ms",
  start_period: "90s",
};

export const ROUTERS = {
  "a published port": (port, options) => ({ web: web({ ports: [`127.0.0.1:${port}:8080`], ...options }) }),
  Traefik: (port, options) => ({
    web: web({
      labels: {
        "traefik.enable": "true",
        "traefik.http.routers.web.rule": "PathPrefix(`/`)",
        "traefik.http.routers.web.priority": "${PRIORITY:-1}",
        "traefik.http.services.web.loadbalancer.server.port": "8080",
      },
      ...options,
    }),
    proxy: {
      image: TRAEFIK,
      command: [
        "traefik",
        "--global.checknewversion=false",
        "--providers.docker.exposedbydefault=false",
        "--providers.docker.constraints=Label(`com.docker.compose.project`,`${PROJECT}`)",
        "--entrypoints.web.address=:80",
        "--entrypoints.web.transport.lifecycle.gracetimeout=100ms",
      ],
      healthcheck: LISTENING,
      ports: [`127.0.0.1:${port}:80`],
      volumes: [`${SOCKET}:/var/run/docker.sock:ro`],
    },
  }),
  nginx: (port, options) => ({
    web: web(options),
    proxy: {
      image: NGINX,
      depends_on: ["web"],
      healthcheck: LISTENING,
      ports: [`127.0.0.1:${port}:80`],
      volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"],
    },
  }),
  Caddy: (port, options) => ({
    web: web(options),
    proxy: {
      image: CADDY,
      healthcheck: LISTENING,
      ports: [`127.0.0.1:${port}:80`],
      volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"],
    },
  }),
};

const NGINX_CONF =
  "user nobody nogroup;\nevents {}\nhttp {\n  access_log off;\n  server {\n    listen 80;\n    location / { proxy_pass http://web:8080; }\n  }\n}\n";

export async function site(t, router, options) {
  const port = await freePort();
  const p = project(
    t,
    { services: ROUTERS[router](port, options), volumes: { data: null } },
    { files: { "nginx.conf": NGINX_CONF, Caddyfile: ":80 {\n\treverse_proxy web:8080\n}\n" } },
  );
  return Object.assign(p, {
    port,
    serves: (version) =>
      until(async () => (await send(port, { timeoutMs: 2000 })).body === version, `${version} to answer`),
  });
}

export async function exposed(t, router, options, variables) {
  const p = await site(t, router, options);
  await p.ok(`${EXPOSE} --http`);
  await p.ok("deploy", variables);
  await p.serves("v1");
  return p;
}

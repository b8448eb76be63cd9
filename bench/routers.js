// The ways in which requests reach the app. Each gives a Compose model that answers on a loopback port.
import { ENDPOINT } from "../test/support/plugins.js";
import { NGINX, TRAEFIK } from "../test/support/project.js";
import { web } from "./site.js";

/** It looks `web` up once, when it starts, as most nginx configurations do. */
export const NGINX_CONF = `user nobody nogroup;
events {}
http {
  access_log off;
  server {
    listen 80;
    location / { proxy_pass http://web:8080; }
  }
}
`;

const LABELS = {
  "traefik.enable": "true",
  "traefik.http.routers.web.rule": "PathPrefix(`/`)",
  "traefik.http.services.web.loadbalancer.server.port": "8080",
};

const traefik = (port, ...provider) => ({
  image: TRAEFIK,
  command: ["traefik", "--global.checknewversion=false", "--entrypoints.web.address=:80", ...provider],
  ports: [`127.0.0.1:${port}:80`],
  volumes: [`${ENDPOINT.replace("unix://", "")}:/var/run/docker.sock:ro`],
  stop_signal: "SIGKILL",
});

export const ROUTERS = {
  port: (port) => ({ web: web(1, { order: "${ORDER:-start-first}", ports: [`127.0.0.1:${port}:8080`] }) }),
  Traefik: (port, provider = "docker") => ({
    web: web(3, { labels: LABELS }),
    proxy: traefik(
      port,
      `--providers.${provider}.exposedbydefault=false`,
      ...(provider === "swarm"
        ? ["--providers.swarm.refreshseconds=1s"]
        : ["--providers.docker.constraints=Label(`com.docker.compose.project`,`${PROJECT}`)"]),
    ),
  }),
  nginx: (port) => ({
    web: web(3),
    proxy: {
      image: NGINX,
      depends_on: ["web"],
      ports: [`127.0.0.1:${port}:80`],
      volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"],
    },
  }),
};

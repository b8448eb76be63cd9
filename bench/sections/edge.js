import { createSecureContext } from "node:tls";
import { EDGE, EDGE_ENV, NO_EDGE, removeEdge } from "../../test/support/edge.js";
import { send } from "../../test/support/load.js";
import { CADDY, NGINX } from "../../test/support/project.js";
import { until } from "../../test/support/run.js";
import { figure, medians, section, table } from "../figures.js";
import { EXPOSE, OURS, scope, site } from "../site.js";
import { APP_CONF, megabytes, wrk } from "../wrk.js";

const SECONDS = 3;
const CONNECTIONS = 32;
const secureContext = createSecureContext();

/** The same Caddy with an ordinary Caddyfile, in front of the same gateway. */
const PEER = {
  image: CADDY,
  volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"],
  ports: ["127.0.0.1:8443:443"],
};

export async function measure(repeats) {
  if (NO_EDGE) throw new Error(`it takes ports 80 and 443, and so ${NO_EDGE}`);
  const web = { image: NGINX, volumes: ["./app.conf:/etc/nginx/nginx.conf:ro"], expose: [8080] };
  const Caddyfile = "localhost {\n\treverse_proxy web-gateway:8080\n}\n";
  const p = site(
    { services: { web } },
    { "app.conf": APP_CONF, Caddyfile, "peer.yaml": { services: { caddy: PEER } } },
  );
  scope.after(removeEdge);
  for (const command of [`${EXPOSE} --domain localhost`, OURS, "compose -f peer.yaml up -d"])
    await p.timed(command, EDGE_ENV);
  const paths = {
    "The edge": { url: "https://localhost/", container: { Id: EDGE } },
    "Caddy with a Caddyfile": { url: "https://localhost:8443/", container: (await p.running("caddy"))[0] },
  };
  const take =
    ({ url }) =>
    async () => {
      await until(async () => (await wrk(url, 1, 1)).perSecond > 0);
      const { perSecond, failed } = await wrk(url, CONNECTIONS, SECONDS);
      return { perSecond, failed, visitors: await newVisitors(new URL(url).port || 443) };
    };
  const results = await medians(
    repeats,
    Object.fromEntries(Object.entries(paths).map(([name, path]) => [name, take(path)])),
  );
  const rows = [];
  for (const [name, { perSecond, visitors, failed }] of Object.entries(results))
    rows.push([
      name,
      figure(perSecond),
      figure(visitors),
      figure(failed),
      figure(await megabytes(p, paths[name].container)),
    ]);
  return section(
    "What the edge costs",
    table(["Path", "Requests a second", "New visitors a second", "Failed", "Memory (MB)"], rows),
  );
}

/** Each makes a whole handshake, where wrk would resume a session. */
async function newVisitors(port) {
  const end = Date.now() + SECONDS * 1000;
  let count = 0;
  const visitor = async () => {
    while (Date.now() < end)
      if ((await send(port, { tls: { servername: "localhost", secureContext, rejectUnauthorized: false } })).body)
        count++;
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, visitor));
  return count / SECONDS;
}

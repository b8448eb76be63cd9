import { connect } from "node:net";
import { freePort } from "../../test/support/project.js";
import { figure, medians, section, table } from "../figures.js";
import { ROUTERS } from "../routers.js";
import { EXPOSE, OURS, serves, site } from "../site.js";

const DURATION_MS = 1500;
const CONNECTIONS = 32;
/** The app answers this one at once, with no body. */
const REQUEST = "GET /health HTTP/1.1\r\nHost: bench\r\n\r\n";

/** Asks again as soon as it is answered. It is a bare socket, since Node's HTTP client is slower than the gateway. */
async function client(port, end, times) {
  const socket = connect({ host: "127.0.0.1", port, noDelay: true }).setEncoding("latin1");
  let [answer, sent] = ["", performance.now()];
  socket.write(REQUEST);
  for await (const chunk of socket) {
    answer += chunk;
    if (answer.length >= 12 && !answer.startsWith("HTTP/1.1 200")) throw new Error(`The answer was ${answer}`);
    if (!answer.endsWith("\r\n0\r\n\r\n")) continue;
    times.push(performance.now() - sent);
    if (performance.now() > end) return;
    [answer, sent] = ["", performance.now()];
    socket.write(REQUEST);
  }
  throw new Error("The connection was closed.");
}

async function hammer(port, connections) {
  const [times, began] = [[], performance.now()];
  await Promise.all(Array.from({ length: connections }, () => client(port, began + DURATION_MS, times)));
  const perSecond = times.length / ((performance.now() - began) / 1000);
  times.sort((a, b) => a - b);
  return { middle: times[Math.floor(times.length / 2)], tail: times[Math.floor(times.length * 0.99)], perSecond };
}

async function prepared(...commands) {
  const port = await freePort();
  const p = site({ services: ROUTERS.port(port) });
  for (const command of commands) await p.timed(command, { ORDER: "stop-first" });
  await serves(port, "v1");
  // The app is slow until Node has compiled it.
  await hammer(port, CONNECTIONS);
  return async () => ({ ...(await hammer(port, 1)), perSecond: (await hammer(port, CONNECTIONS)).perSecond });
}

export async function measure(repeats) {
  const { direct, gateway } = await medians(repeats, {
    direct: await prepared(OURS),
    gateway: await prepared(EXPOSE, OURS),
  });
  const row = (name, { middle, tail, perSecond }) => [name, figure(middle, 2), figure(tail, 2), figure(perSecond)];
  return section(
    "What the gateway costs",
    table(
      ["Path", "Median latency (ms)", "99th percentile (ms)", `Requests a second, ${CONNECTIONS} connections`],
      [row("The app's own published port", direct), row("Through the gateway", gateway)],
    ),
    `The gateway adds ${figure(gateway.middle - direct.middle, 2)} ms to a request, and leaves ${figure((100 * gateway.perSecond) / direct.perSecond)}% of the throughput of an app that does no work.`,
  );
}

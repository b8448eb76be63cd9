import type { Engine } from "#docker";
import {
  containerNetworks,
  exec,
  findImage,
  inspectContainer,
  openExec,
  pullPublicImage,
  startContainer,
  tolerate,
  withContainer,
} from "#docker";
import type { Mode } from "../gateway/configuration.ts";
import { DEFAULT_IMAGE } from "../gateway/service.ts";

const REPLY_MS = 3000;
const REPLY_BYTES = 2048;
/** With an empty frame of settings, which the server must answer with its own. It is a format for printf. */
const HTTP2_PREFACE = String.raw`PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0`;
const SETTINGS_FRAME = "\x04\0\0\0\0\0";

/**
 * Sends one request to a port of a running replica. It comes from a short-lived container of the gateway's image
 * (pulled if need be) in the replica's network, so the replica needs no tools. Undefined when the port is closed or
 * silent, or the image cannot be had.
 */
export async function detectMode(
  engine: Engine,
  replica: string,
  port: number,
  image: string = DEFAULT_IMAGE,
): Promise<Mode | undefined> {
  const container = await inspectContainer(engine, replica);
  const address = container && Object.values(containerNetworks(container)).find(({ address }) => address)?.address;
  if (!address) return undefined;
  const request = {
    Image: image,
    // It removes itself if we are killed.
    Entrypoint: ["sleep", "30"],
    User: "99:99",
    HostConfig: { NetworkMode: `container:${replica}`, AutoRemove: true, CapDrop: ["ALL"] },
  };
  if (!(await findImage(engine, image))) await pullPublicImage(engine, image);
  return withContainer(engine, request, async (helper) => {
    await startContainer(engine, helper);
    const { status } = await exec(engine, helper, ["nc", "-w", "1", address, String(port), "-e", "true"]);
    if (status !== 0) return undefined;
    // No Host header: Redis logs one as an attack.
    const [first, second] = await Promise.all(
      ["GET / HTTP/1.0\r\n\r\n", HTTP2_PREFACE].map((request) =>
        sendRequest(engine, helper, `${address} ${port}`, request),
      ),
    );
    return modeOf(first, second);
  }).catch(tolerate(404));
}

/** The start of the reply: empty when the replica hangs up, undefined when it says nothing in time. */
async function sendRequest(
  engine: Engine,
  helper: string,
  target: string,
  request: string,
): Promise<string | undefined> {
  // Builds of nc differ in what they do when one side closes, so it only makes the connection.
  const command = [
    "sh",
    "-c",
    `exec 9>&1; exec nc ${target} -e sh -c 'printf "$0"; dd bs=${REPLY_BYTES} >&9 2>&-' "$0"`,
    request,
  ];
  const { connection, output } = await openExec(engine, helper, command, { interactive: false });
  let [reply, timedOut] = ["", false];
  const timer = setTimeout(() => {
    timedOut = true;
    output.destroy();
  }, REPLY_MS);
  try {
    for await (const chunk of output) {
      reply += chunk;
      if (reply.length >= REPLY_BYTES || !"HTTP/".startsWith(reply.slice(0, 5))) break;
    }
  } catch (error) {
    if (!timedOut) throw error;
  } finally {
    clearTimeout(timer);
    connection.destroy();
  }
  return timedOut && !reply ? undefined : reply;
}

/** By the replies to a request of HTTP/1.0, and to the start of HTTP/2. */
export function modeOf(reply: string | undefined, toPreface?: string): Mode | undefined {
  if (toPreface?.slice(3).startsWith(SETTINGS_FRAME)) return "http2";
  if (reply === undefined) return undefined;
  // TLS servers and MongoDB use HTTP to say that they do not speak it.
  const declines = /^HTTP\/\S+ 400.*(HTTPS (port|server)|SSL-enabled|requires TLS)|MongoDB over HTTP/s.test(reply);
  return reply.startsWith("HTTP/1.") && !declines ? "http" : "tcp";
}

import { type Engine, tolerate } from "../docker/engine.ts";
import { exec, openExec } from "../docker/exec.ts";
import type { Mode } from "./configuration.ts";
import { DEFAULT_IMAGE } from "./service.ts";

const REPLY_MS = 3000;
const REPLY_BYTES = 2048;

interface Replica {
  readonly NetworkSettings: { readonly Networks: Readonly<Record<string, { readonly IPAddress: string }>> };
}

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
  const { NetworkSettings } = await engine.get<Replica>(`/containers/${replica}/json`);
  const address = Object.values(NetworkSettings.Networks).find(({ IPAddress }) => IPAddress)?.IPAddress;
  if (!address) return undefined;
  const body = {
    Image: image,
    // It removes itself if we are killed.
    Entrypoint: ["sleep", "30"],
    User: "99:99",
    HostConfig: { NetworkMode: `container:${replica}`, AutoRemove: true, CapDrop: ["ALL"] },
  };
  const create = (): Promise<{ Id: string } | undefined> =>
    engine.post<{ Id: string }>("/containers/create", { body }).catch(tolerate(404));
  const helper = (await create()) ?? (await pull(engine, image).then(create));
  if (!helper) return undefined;
  try {
    await engine.post(`/containers/${helper.Id}/start`);
    const { status } = await exec(engine, helper.Id, ["nc", "-w", "1", address, String(port), "-e", "true"]);
    const reply = status === 0 ? await ask(engine, helper.Id, address, port) : undefined;
    return reply === undefined ? undefined : modeOf(reply);
  } finally {
    await engine.delete(`/containers/${helper.Id}`, { force: true }).catch(tolerate(404, 409));
  }
}

async function pull(engine: Engine, image: string): Promise<void> {
  // With no tag, the engine pulls every one.
  const tag = /[:@][^/]*$/.test(image) ? undefined : "latest";
  await engine
    .bytes("POST", "/images/create", { query: { fromImage: image, tag } })
    .catch(tolerate(401, 403, 404, 500));
}

/** The start of the reply: empty when the replica hangs up, undefined when it says nothing in time. */
async function ask(engine: Engine, helper: string, address: string, port: number): Promise<string | undefined> {
  const { connection, output } = await openExec(engine, helper, ["nc", address, String(port)], { interactive: true });
  let [reply, timedOut] = ["", false];
  const timer = setTimeout(() => {
    timedOut = true;
    output.destroy();
  }, REPLY_MS);
  // No Host header: Redis logs one as an attack.
  connection.write("GET / HTTP/1.0\r\n\r\n");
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

export function modeOf(reply: string): Mode {
  // TLS servers and MongoDB use HTTP to say that they do not speak it.
  const declines = /^HTTP\/\S+ 400.*(HTTPS (port|server)|SSL-enabled|requires TLS)|MongoDB over HTTP/s.test(reply);
  return reply.startsWith("HTTP/1.") && !declines ? "http" : "tcp";
}

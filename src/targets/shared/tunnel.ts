// Carries TCP connections into a container's network, over nothing but the engine's API. So it works wherever the
// engine is, publishes no port there, and needs no program in the container's own image.

import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import {
  attachInput,
  containerIn,
  createContainer,
  execStatus,
  findImage,
  inspectContainer,
  openExec,
  removeContainer,
  runDocker,
  startContainer,
} from "#docker";
import { type Container, LABEL } from "#model";
import { refusal } from "#util";
import type { Host } from "./target.ts";

/** BusyBox's cat uses sendfile, which keeps what it has written to a pipe from being read while it waits for more. */
const COPY = "dd bs=65536 2>/dev/null";
/** It ends when either side does. BusyBox's nc alone would not tell that the server has closed the connection. */
const RELAY = `exec 5<&0 6>&1; exec nc 127.0.0.1 "$0" -e sh -c '{ ${COPY} <&5; kill $$; } 6>&- & exec ${COPY} >&6'`;
const CANNOT_CONNECT = 1;
/** A shell cannot pass a half-close on. So a client that has finished sending is answered until the server falls silent. */
const SILENCE_MS = 2000;

async function ensureImage({ engine, cli, emit, signal }: Host, image: string): Promise<void> {
  if (await findImage(engine, image)) return;
  emit({ type: "note", text: `Pulling ${image}, which carries the connections.` });
  const { ok, stderr } = await runDocker(cli, ["pull", "--quiet", "--", image], { signal });
  if (!ok)
    throw refusal(
      `Image ${image} could not be pulled:\n${stderr}`,
      "ORCHESTRATE_GATEWAY_IMAGE picks another with BusyBox.",
    );
}

export class Tunnel {
  private constructor(
    private readonly host: Host,
    /** The containers that must not have restarted, as they were. */
    private readonly watched: readonly Container[],
    private readonly helper: string,
    /** The helper reads this, and so ends and is removed when it closes, even if we are killed. */
    private readonly input: Duplex,
  ) {}

  static async open(host: Host, id: string, image: string): Promise<Tunnel> {
    const { engine, project } = host;
    await ensureImage(host, image);
    const container = await inspectContainer(engine, id);
    const [holder = id] = containerIn(container?.HostConfig.NetworkMode);
    const watched = [container ?? [], (holder !== id && (await inspectContainer(engine, holder))) || []].flat();
    const helper = await createContainer(engine, {
      Image: image,
      // The shell stays, to reap what relays leave behind.
      Entrypoint: ["sh", "-c", "cat; exit"],
      User: "99:99",
      OpenStdin: true,
      StdinOnce: true,
      StopSignal: "SIGKILL",
      Labels: { [LABEL.tunnel]: project },
      HostConfig: {
        NetworkMode: `container:${holder}`,
        AutoRemove: true,
        ReadonlyRootfs: true,
        CapDrop: ["ALL"],
        SecurityOpt: ["no-new-privileges=true"],
      },
    });
    try {
      const input = (await attachInput(engine, helper)).on("error", () => {}).resume();
      await startContainer(engine, helper);
      return new Tunnel(host, watched, helper, input);
    } catch (error) {
      await removeContainer(engine, helper);
      throw error;
    }
  }

  /** A container that restarts gets a new network, and leaves the helper behind in the old one. */
  async isOpen(): Promise<boolean> {
    const now = await Promise.all(this.watched.map(({ Id }) => inspectContainer(this.host.engine, Id)));
    const same = this.watched.every(
      ({ State }, n) => now[n]?.State.Running && now[n].State.StartedAt === State.StartedAt,
    );
    return same && this.input.readable;
  }

  /** Resolves when the connection has ended, with false if there was none to be had. */
  async carry(client: Duplex, port: number): Promise<boolean> {
    const { engine } = this.host;
    const command = ["sh", "-c", RELAY, String(port)];
    const { id, connection, output } = await openExec(engine, this.helper, command, { interactive: true, quiet: true });
    let silence: NodeJS.Timeout | undefined;
    client.on("end", () => {
      silence = setTimeout(() => (client.writableNeedDrain ? silence?.refresh() : connection.end()), SILENCE_MS);
    });
    client.pipe(connection, { end: false });
    output.on("data", () => silence?.refresh()).pipe(client);
    const hangUp = (): void => void connection.destroy();
    if (client.destroyed) hangUp();
    client.on("close", hangUp);
    const whole = await finished(output).then(
      () => true,
      () => false,
    );
    clearTimeout(silence);
    hangUp();
    // What the client still sends has nowhere to go.
    if (whole) client.unpipe().resume();
    else client.destroy();
    return !whole || (await execStatus(engine, id)) !== CANNOT_CONNECT;
  }

  close(): void {
    this.input.destroy();
  }
}

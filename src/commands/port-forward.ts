// `port-forward`: ports on this machine that lead into a replica.

import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { isLive, liveWorkload, type Manifest, manifestOf, podOf, type Replica, revisionOf } from "#model";
import { type Context, findPod, notOnThisNode, type Session, withProject } from "#session";
import { chosenGatewayImage } from "#targets/shared/target";
import { Tunnel } from "#targets/shared/tunnel";
import { DEFAULT_IMAGE } from "#traffic/gateway/service";
import { failure, messageOf, refusal } from "#util";

export interface Forward {
  /** 0 is any free one. With none, it is the remote one's number. */
  readonly local?: number;
  /** A number, or a port's name. */
  readonly remote: number | string;
}

interface ServicePort {
  readonly name?: string;
  readonly port: number;
  readonly targetPort?: number | string;
}

interface Destination {
  readonly pod: Replica;
  readonly tunnel: Tunnel;
}

const LOOPBACKS = ["127.0.0.1", "::1"];

function servicePort({ spec, metadata }: Manifest, remote: Forward["remote"]): ServicePort | undefined {
  const { ports } = spec as { readonly ports?: readonly ServicePort[] };
  if (!ports?.length) return undefined;
  const found = ports.find(({ name, port }) => name === remote || port === remote);
  if (found) return found;
  throw refusal(
    `Service ${metadata.name} has no port ${remote}.`,
    `It has: ${ports.map(({ port }) => port).join(", ")}.`,
  );
}

/** The number of the port that was asked for, and the pod's port that it stands for. */
function portsOf({ store }: Session, name: string, pod: Replica, { remote }: Forward): [asked: number, inPod: number] {
  const manifest = manifestOf(liveWorkload(store.history, name));
  const entry = manifest && servicePort(manifest, remote);
  const wanted = entry ? (entry.targetPort ?? entry.port) : remote;
  const declared = podOf(revisionOf(pod, store.history.services[pod.service])?.workload)?.containers ?? [];
  const port =
    typeof wanted === "number"
      ? wanted
      : declared.flatMap(({ ports }) => ports).find((one) => one.name === wanted)?.port;
  if (port === undefined) throw refusal(`Pod ${pod.name} has no port named ${wanted}.`);
  return [entry?.port ?? port, port];
}

async function destinationOf(session: Session, name: string): Promise<Destination> {
  const { store, target } = session;
  const [replicas] = await Promise.all([target.replicas(), store.read()]);
  const pod = await findPod(session, replicas, name, true);
  if (!isLive(pod)) throw refusal(`Pod ${pod.name} is not running.`);
  const id = (await target.localContainers())(pod.id);
  if (!id) throw await notOnThisNode(session, pod);
  const tools =
    chosenGatewayImage(session) ?? podOf(liveWorkload(store.history, pod.service))?.toolsImage ?? DEFAULT_IMAGE;
  return { pod, tunnel: await Tunnel.open(session, id, tools) };
}

/** `localhost` is both loopback addresses, of which a machine may lack the second. */
async function listen(addresses: readonly string[], wanted: number, servers: Server[]): Promise<Server[]> {
  const own: Server[] = [];
  let port = wanted;
  for (const host of addresses.flatMap((address) => (address === "localhost" ? LOOPBACKS : address))) {
    const server = createServer({ allowHalfOpen: true, noDelay: true });
    try {
      await once(server.listen(port, host), "listening");
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== "EADDRINUSE" && own.length > 0 && !addresses.includes(host)) continue;
      const why = code === "EADDRINUSE" ? "it is in use" : messageOf(error);
      throw refusal(
        `Cannot listen on port ${port} of ${host}: ${why}.`,
        "LOCAL:REMOTE picks another, and :REMOTE a free one.",
      );
    }
    port = (server.address() as AddressInfo).port;
    servers.push(server);
    own.push(server);
  }
  return own;
}

function addressText(server: Server): string {
  const { address, port } = server.address() as AddressInfo;
  return `${address.includes(":") ? `[${address}]` : address}:${port}`;
}

/** Runs until Ctrl-C, or until a pod that was named is gone. For any other name, new connections follow a rollout. */
export function portForward(
  context: Context<{ readonly address: readonly string[] }>,
  name: string,
  forwards: readonly Forward[],
): Promise<never> {
  return withProject(context, "reads", async (session) => {
    const { emit } = session;
    let destination = await destinationOf(session, name);
    let finding: Promise<Destination> | undefined;
    const lost = new AbortController();
    const current = async (): Promise<Destination> => {
      if (await destination.tunnel.isOpen()) return destination;
      destination.tunnel.close();
      destination = await destinationOf(session, name).catch((error) => {
        if (destination.pod.name === name) lost.abort(failure(`Pod ${name} no longer runs.`));
        throw error;
      });
      return destination;
    };
    const carry = async (client: Socket, forward: Forward): Promise<void> => {
      finding ??= current().finally(() => {
        finding = undefined;
      });
      const { pod, tunnel } = await finding;
      const [, port] = portsOf(session, name, pod, forward);
      if (!(await tunnel.carry(client, port))) throw failure(`Nothing listens on 127.0.0.1:${port} in ${pod.name}.`);
    };
    const servers: Server[] = [];
    try {
      for (const forward of forwards) {
        const [asked, inPod] = portsOf(session, name, destination.pod, forward);
        for (const server of await listen(context.flags.address, forward.local ?? asked, servers)) {
          server.on("connection", (client) =>
            carry(
              client.on("error", () => {}),
              forward,
            ).catch((error) => {
              client.destroy();
              if (!session.signal.aborted && !lost.signal.aborted) emit({ type: "warning", text: messageOf(error) });
            }),
          );
          emit({ type: "note", text: `Forwarding from ${addressText(server)} -> ${inPod}` });
        }
      }
      const end = AbortSignal.any([session.signal, lost.signal]);
      if (!end.aborted) await once(end, "abort");
      throw end.reason;
    } finally {
      for (const server of servers) server.close();
      destination.tunnel.close();
    }
  });
}

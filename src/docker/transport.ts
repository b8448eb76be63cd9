import { Agent, type AgentOptions } from "node:http";
import { connect } from "node:net";
import { Duplex } from "node:stream";
import { refusal } from "#util";
import { type DockerCli, runDocker, spawnDocker } from "./cli.ts";

/** sshd starts to drop handshakes when ten are under way. */
const REMOTE_CONNECTIONS = 4;
const LOCAL_CONNECTIONS = 64;

export interface Transport {
  readonly address: string;
  readonly pooled: Agent;
  /** For streams and the lock's heartbeat, which must not queue behind slow calls. */
  readonly unqueued: Agent;
  /** Makes a new connection for each call. */
  readonly fresh: Agent;
}

export async function openTransport(cli: DockerCli): Promise<Transport> {
  const context = await runDocker(cli, ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
  if (!context.ok) throw refusal(`Docker could not tell which engine to use: ${context.stderr}`);
  const address = context.stdout.trim();
  const socket = /^unix:\/\/(.+)/.exec(address)?.[1];
  const agent = (options: AgentOptions): Agent =>
    Object.assign(new Agent({ keepAlive: true, ...options }), {
      createConnection: (): Duplex => (socket ? connect(socket) : dial(cli)),
    });
  return {
    address,
    pooled: agent({ maxSockets: socket ? LOCAL_CONNECTIONS : REMOTE_CONNECTIONS }),
    unqueued: agent({}),
    fresh: agent({ keepAlive: false }),
  };
}

/** Leaves TLS and ssh to the Docker CLI, at the price of a process for each connection. */
function dial(cli: DockerCli): Duplex {
  const child = spawnDocker(cli, ["system", "dial-stdio"]);
  let complaint = "";
  child.stderr.on("data", (chunk) => {
    complaint += chunk;
  });
  child.stdin.on("error", () => {});
  const connection = new Duplex({
    read: () => child.stdout.resume(),
    write: (chunk, _, done) => child.stdin.write(chunk, () => done()),
    final: (done) => child.stdin.end(done),
    destroy: (error, done) => {
      child.stdin.destroy();
      child.kill();
      done(error);
    },
  });
  child.stdout.on("data", (chunk) => connection.push(chunk) || child.stdout.pause());
  child.on("error", (error) => connection.destroy(error));
  child.on("close", (status) => (status ? connection.destroy(new Error(complaint.trim())) : connection.push(null)));
  // The agent treats a connection as a socket.
  const ignore = (): Duplex => connection;
  return Object.assign(connection, { setKeepAlive: ignore, setTimeout: ignore, ref: ignore, unref: ignore });
}

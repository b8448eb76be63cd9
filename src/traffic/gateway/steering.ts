import { failure, unique } from "#util";
import { listProcesses, type Send } from "./runtime.ts";

/** One of HAProxy's servers: a replica's port, as DNS listed it or as it was pinned. */
export interface Slot {
  readonly kind: "pin" | "dns";
  readonly address: string;
  readonly port: number;
  readonly state: "up" | "down" | "off";
  readonly connections: number;
}

export interface SlotReport {
  /** The replicas' ports. */
  readonly ports: readonly number[];
  readonly slots: readonly Slot[];
  /** Those of workers that a reload has replaced. */
  readonly oldSlots: readonly Slot[];
}

/** The script's reply while an address is not in its slot yet, or when it finds no slot. */
const UNPLACED = "unplaced";
const PLACING_TRIES = 20;

type SteeringCommand = `pin ${string}` | "release" | "retire" | "status";

/** Sends a command to the script (script.ts), and reads back where traffic goes. */
export async function steer(send: Send, command: SteeringCommand): Promise<SlotReport> {
  const { worker, oldWorkers } = await listProcesses(send);
  const lines = await callScript(send, worker, command);
  const oldSlots = await retire(send, oldWorkers);
  const ports = lines.filter(([kind]) => kind === "port").map(([, port]) => Number(port));
  return { ports: unique(ports), slots: slotsIn(lines), oldSlots };
}

/** Has old workers pass new requests to the current one. Resolves with what they have in flight themselves. */
export async function retire(send: Send, oldWorkers: readonly string[]): Promise<Slot[]> {
  const slots: Slot[] = [];
  for (const worker of oldWorkers) {
    try {
      slots.push(...slotsIn(await callScript(send, worker, "retire")));
    } catch (error) {
      // An old worker exits with its last connection.
      if ((await listProcesses(send)).oldWorkers.includes(worker)) throw error;
    }
  }
  return slots;
}

/** A refused command is only a line of text, so the script ends each reply with "ok". */
async function callScript(send: Send, worker: string, command: SteeringCommand): Promise<string[][]> {
  let reply = UNPLACED;
  for (let tries = 0; reply === UNPLACED && tries < PLACING_TRIES; tries++) {
    reply = await send(`@!${worker} gateway ${command}`);
  }
  if (reply === UNPLACED) {
    throw failure(
      "The gateway has no free slot for another replica.",
      "Raise the numbers on the server-template lines of its configuration.",
    );
  }
  const lines = reply.split("\n");
  if (lines.pop() === "ok") return lines.map((line) => line.split(" "));
  if (!reply.startsWith("Unknown command")) throw new Error(`it replied "${reply}" to "${command}"`);
  throw failure("The gateway's configuration does not load pinning.lua.", "Put its lua-load line back.");
}

const slotsIn = (lines: readonly string[][]): Slot[] =>
  lines
    .filter(([kind]) => kind === "pin" || kind === "dns")
    .map(([kind, address = "", port, state, connections]) => ({
      kind: kind as Slot["kind"],
      address,
      port: Number(port),
      state: state as Slot["state"],
      connections: Number(connections),
    }));

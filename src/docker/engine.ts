import { type IncomingHttpHeaders, type IncomingMessage, request } from "node:http";
import { type Duplex, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { messageOf, Problem, refusal, sleep } from "#util";
import type { DockerCli } from "./cli.ts";
import { openTransport, type Transport } from "./transport.ts";

/** Engine 20.10. */
const OLDEST_API = 41;
/** Engine 28, the oldest that is known to close its connections before it stops its containers. */
const CLOSES_CONNECTIONS_API = 48;
/** Long enough for an engine to restart or a dropped ssh connection to come back. */
const RECONNECT_MS = 60_000;

export type Filters = Readonly<Record<string, readonly string[]>>;

export interface Call {
  readonly query?: Readonly<Record<string, string | number | boolean | object | undefined>>;
  /** Sent as JSON, unless it is bytes or a stream. */
  readonly body?: object;
  readonly headers?: Readonly<Record<string, string>>;
  readonly lane?: "unqueued" | "fresh";
}

/** A tar archive that is too large to hold in memory. It may be compressed. */
export interface Upload {
  /** Called for each attempt. */
  open(): Readable;
  readonly signal: AbortSignal;
}

/** The engine answered, and said no. */
export class EngineError extends Problem {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super("failed", message);
  }
}

/** For `.catch`: turns the given refusals, such as 404, into `undefined`. With none given, it takes any. */
export const tolerate =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (!(error instanceof EngineError && (statuses.length === 0 || statuses.includes(error.status)))) throw error;
  };

interface Link extends Transport {
  /** The minor number of the engine's API version: 44 for 1.44. */
  api?: number;
  /** How far the engine's clock is ahead of ours, to the second. */
  skewMs: number;
  closed: boolean;
}

/** A connection to an engine. Only this folder calls it by path; the rest uses the typed functions beside it. */
export class Engine {
  private constructor(
    private readonly link: Link,
    private readonly beforeChange?: () => Promise<void>,
  ) {}

  static async connect(
    cli: DockerCli,
    hint: string = "Start Docker, or choose an engine with DOCKER_HOST or --context.",
  ): Promise<Engine> {
    const link: Link = { ...(await openTransport(cli)), skewMs: 0, closed: false };
    const engine = new Engine(link);
    const { response } = await engine.open("GET", "/_ping", {}).catch((error) => {
      engine.close();
      throw refusal(`Cannot reach the Docker engine at ${link.address}: ${messageOf(error)}`, hint);
    });
    const { "api-version": version, date } = response.resume().headers;
    link.api = Number(String(version).split(".")[1]);
    if (!(link.api >= OLDEST_API)) {
      engine.close();
      throw refusal(
        `The engine at ${link.address} has API ${version}. Docker Engine 20.10 (API 1.41) or later is needed.`,
      );
    }
    const skewMs = Date.parse(date ?? "") + 500 - Date.now();
    if (Math.abs(skewMs) > 1000) link.skewMs = skewMs;
    return engine;
  }

  get api(): number {
    return this.link.api ?? OLDEST_API;
  }

  /** It is reached over a network, and so is taken to be on another machine. */
  get remote(): boolean {
    return !this.link.address.startsWith("unix:");
  }

  /** The time on the engine's clock, which stamps its objects. */
  now(): number {
    return Date.now() + this.link.skewMs;
  }

  /** The same engine, with a check that can veto each change. */
  guardedBy(check: () => Promise<void>): Engine {
    return new Engine(this.link, check);
  }

  close(): void {
    this.link.closed = true;
    this.link.pooled.destroy();
    this.link.unqueued.destroy();
  }

  /**
   * Waits for an engine that is shutting down to be back. An old one goes on answering the connections that it has,
   * and a container that is started over them can be left unable to come back with it.
   */
  async outlastShutdown(): Promise<void> {
    if (this.api < CLOSES_CONNECTIONS_API) await this.bytes("GET", "/_ping", { lane: "fresh" }).catch(() => {});
  }

  get<T>(path: string, query?: Call["query"]): Promise<T> {
    return this.json<T>("GET", path, { query });
  }

  post<T = void>(path: string, call: Call = {}): Promise<T> {
    return this.json<T>("POST", path, call);
  }

  delete(path: string, query?: Call["query"]): Promise<void> {
    return this.json("DELETE", path, { query });
  }

  async json<T>(method: string, path: string, call: Call): Promise<T> {
    const body = await this.bytes(method, path, call);
    return body.length > 0 ? JSON.parse(body.toString()) : (undefined as T);
  }

  bytes(method: string, path: string, call: Call = {}): Promise<Buffer> {
    return this.persistently(method, async () => buffer((await this.open(method, path, call)).response));
  }

  upload(method: string, path: string, query: Call["query"], { open, signal }: Upload): Promise<Buffer> {
    return this.persistently(method, async () => {
      signal.throwIfAborted();
      const body = open();
      const unreadable = new Promise<never>((_, reject) =>
        body.on("error", (error) => reject(refusal(`What was being sent could not be read: ${messageOf(error)}`))),
      );
      const answer = this.open(method, path, { query, body, lane: "unqueued" }, signal);
      return Promise.race([unreadable, answer.then(({ response }) => buffer(response))]).finally(() => body.destroy());
    });
  }

  /** A call whose connection breaks is sent again, so callers must cope with it having worked the first time. */
  private async persistently<T>(method: string, send: () => Promise<T>): Promise<T> {
    let deadline: number | undefined;
    for (;;) {
      if (method !== "GET" && method !== "HEAD") await this.beforeChange?.();
      try {
        return await send();
      } catch (error) {
        if (error instanceof Problem) throw error;
        deadline ??= Date.now() + RECONNECT_MS;
        if (this.link.closed || Date.now() > deadline) {
          throw new Problem(
            "failed",
            `Lost the connection to the Docker engine at ${this.link.address}: ${messageOf(error)}`,
            "Run the command again when the engine is back: it carries on from what it finds.",
          );
        }
        await sleep(250);
      }
    }
  }

  /** The headers of the answer. */
  async head(path: string, query?: Call["query"]): Promise<IncomingHttpHeaders> {
    return this.persistently("HEAD", async () => (await this.open("HEAD", path, { query })).response.resume().headers);
  }

  async stream(path: string, query?: Call["query"], signal?: AbortSignal): Promise<IncomingMessage> {
    // The signal ends only the wait for an answer. The caller ends the stream.
    const waiting = new AbortController();
    const abort = (): void => waiting.abort();
    signal?.addEventListener("abort", abort);
    const answer = this.open("GET", path, { query, lane: "unqueued" }, waiting.signal);
    return (await answer.finally(() => signal?.removeEventListener("abort", abort))).response;
  }

  /** Takes the connection over, for a process's input and output. */
  async hijack(path: string, body: object | undefined, query?: Call["query"]): Promise<Duplex> {
    await this.beforeChange?.();
    const headers = { connection: "Upgrade", upgrade: "tcp" };
    const { response, socket } = await this.open("POST", path, { body, query, headers, lane: "unqueued" });
    return socket ?? response.socket;
  }

  private open(
    method: string,
    path: string,
    call: Call,
    signal?: AbortSignal,
  ): Promise<{ response: IncomingMessage; socket?: Duplex }> {
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries(call.query ?? {})) {
      if (value !== undefined) query.set(key, typeof value === "object" ? JSON.stringify(value) : String(value));
    }
    const { body } = call;
    const raw = body instanceof Uint8Array || body instanceof Readable;
    const options = {
      method,
      signal,
      path: `${this.link.api ? `/v1.${this.link.api}` : ""}${encodeURI(path)}?${query}`,
      agent: this.link[call.lane ?? "pooled"],
      headers: { "content-type": raw ? "application/x-tar" : "application/json", ...call.headers },
    };
    return new Promise((resolve, reject) => {
      const outgoing = request(options)
        .on("error", reject)
        .on("upgrade", (response, socket, head) => {
          if (head.length > 0) socket.unshift(head);
          resolve({ response, socket });
        })
        .on("response", (response) => {
          const status = response.statusCode ?? 500;
          if (status < 400) return resolve({ response });
          buffer(response).then((text) => reject(new EngineError(status, reasonIn(text.toString()))), reject);
        });
      if (body instanceof Readable) body.on("error", () => outgoing.destroy()).pipe(outgoing);
      else outgoing.end(raw ? body : body && JSON.stringify(body));
    });
  }
}

function reasonIn(body: string): string {
  try {
    return JSON.parse(body).message;
  } catch {
    return body.trim();
  }
}

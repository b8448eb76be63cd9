// Reads the output of a set of containers that changes: first what they have written, then what they write.

import { setMaxListeners } from "node:events";
import { EngineError } from "#docker";
import { isLive, type Replica } from "#model";
import { type Log, learnHistory, openLog, type ReplicaContainer, type Session, warnOfOverwritten } from "#session";
import { isProblem, messageOf, sleep } from "#util";
import { merge, type StampedLine, sinceAfter, stamped } from "./stamped.ts";

const POLL_MS = 1000;
/** A Swarm's manager waits for ever for the output of a node that has just been lost. */
const SILENCE_MS = 10_000;

export interface LogSink {
  /** The replicas whose lines may come. */
  expect(names: readonly string[]): void;
  line(name: string, text: string, stamp?: string): void;
}

/** One container's output. */
interface Feed {
  replica: Replica;
  readonly title?: string;
  /** Absent for one that cannot be read, which is not tried again. */
  log?: Log;
  /** The latest stamp that was read. */
  stamp?: string;
  /** Ends the stream that is open now. */
  reading?: AbortController;
}

export class Feeds {
  private readonly feeds = new Map<string, Feed>();

  constructor(
    private readonly session: Session,
    private readonly pick: (replicas: readonly Replica[]) => ReplicaContainer[],
    private readonly sink: LogSink,
    /** In seconds, on the engine's clock. */
    private readonly since: number | undefined,
  ) {}

  /** Resolves false if some container's output could not be read. */
  async printPast(replicas: readonly Replica[], tail: number | undefined): Promise<boolean> {
    await this.open(replicas);
    const feeds = [...this.feeds.values()];
    // With `--tail 0`, one line is read to learn where to follow from.
    await merge(
      feeds.map((feed) => this.past(feed, tail === 0 ? 1 : tail)),
      (line, index) => feeds[index] && this.take(feeds[index], line, tail !== 0),
    );
    this.session.signal.throwIfAborted();
    return feeds.every(({ log }) => log);
  }

  /** Goes on until Ctrl-C, through restarts and rollouts. */
  async follow(): Promise<never> {
    const { target, signal } = this.session;
    let wake = new AbortController();
    // A replica that fails may be gone before the next poll.
    target.onStart?.(() => wake.abort(), signal);
    for (const feed of this.feeds.values()) this.resume(feed);
    for (;;) {
      await sleep(POLL_MS, AbortSignal.any([signal, wake.signal])).catch(() => signal.throwIfAborted());
      wake = new AbortController();
      const replicas = await target.replicas();
      const present = new Map(this.pick(replicas).map(({ id, replica }) => [id, replica]));
      for (const [id, feed] of this.feeds) {
        const replica = present.get(id);
        if (!replica) {
          this.feeds.delete(id);
          setTimeout(() => feed.reading?.abort(), SILENCE_MS).unref();
          continue;
        }
        const mayHaveWritten = isLive(replica) || replica.status !== feed.replica.status;
        feed.replica = replica;
        if (mayHaveWritten) this.resume(feed);
      }
      for (const feed of await this.open(replicas)) this.resume(feed);
    }
  }

  /** Makes feeds for the containers that have none. */
  private async open(replicas: readonly Replica[]): Promise<Feed[]> {
    const { session } = this;
    const picked = this.pick(replicas);
    this.sink.expect(picked.map(({ replica, title }) => title ?? replica.name));
    const fresh = picked.filter(({ id }) => !this.feeds.has(id));
    // A new revision may have new secrets.
    if (fresh.length > 0) learnHistory(session.context.concealer, session.project, await session.store.read());
    const opening = fresh.map(async (container): Promise<Feed[]> => {
      const feed: Feed = { replica: container.replica, title: container.title };
      try {
        feed.log = await openLog(session, container, replicas);
        if (!feed.log) return [];
        warnOfOverwritten(session, container.replica.name, feed.log);
      } catch (error) {
        if (!isProblem(error, "refused")) throw error;
        session.emit({ type: "warning", text: `${error.message} ${error.hint}` });
      }
      this.feeds.set(container.id, feed);
      return [feed];
    });
    return (await Promise.all(opening)).flat();
  }

  private async *past(feed: Feed, tail: number | undefined): AsyncGenerator<StampedLine> {
    const silent = new AbortController();
    const signal = AbortSignal.any([this.session.signal, silent.signal]);
    setMaxListeners(0, signal);
    const timer = setTimeout(() => silent.abort(), SILENCE_MS);
    try {
      if (!feed.log) return;
      for await (const line of stamped(feed.log({ tail, since: this.since, timestamps: true }, signal))) {
        clearTimeout(timer);
        yield line;
      }
      silent.signal.throwIfAborted();
    } catch (error) {
      const gone = error instanceof EngineError && [404, 409].includes(error.status);
      if (!gone) this.giveUp(feed, silent.signal.aborted ? "no answer came" : messageOf(error));
    } finally {
      clearTimeout(timer);
    }
  }

  /** A stream ends when its container stops or the connection breaks. The next poll opens it again. */
  private resume(feed: Feed): void {
    const { log, stamp } = feed;
    if (!log || feed.reading) return;
    feed.reading = new AbortController();
    const query = { follow: true, timestamps: true, since: stamp ? sinceAfter(stamp) : this.since };
    const read = async (signal: AbortSignal): Promise<void> => {
      for await (const line of stamped(log(query, signal))) this.take(feed, line, true);
    };
    read(AbortSignal.any([this.session.signal, feed.reading.signal]))
      .catch((error) => error instanceof EngineError && error.status === 501 && this.giveUp(feed, error.message))
      .finally(() => {
        feed.reading = undefined;
      });
  }

  private take(feed: Feed, { stamp, text }: StampedLine, shown: boolean): void {
    if (stamp > (feed.stamp ?? "")) feed.stamp = stamp;
    if (shown) this.sink.line(feed.title ?? feed.replica.name, text, stamp);
  }

  private giveUp(feed: Feed, reason: string): void {
    feed.log = undefined;
    const text = `The output of ${feed.replica.name} cannot be read: ${reason}.`;
    if (!this.session.signal.aborted) this.session.emit({ type: "warning", text });
  }
}

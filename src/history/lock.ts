import { randomBytes, randomInt } from "node:crypto";
import { formatDuration, Problem, sleep } from "#util";
import type { Entry, RecordStore } from "./record-store.ts";

const RENEW_MS = 6000;
/** A holder changes nothing on a lease older than this, which leaves a margin before others may take over. */
const TRUSTED_MS = 12_000;
const EXPIRY_MS = 25_000;
const POLL_MS = 200;

/** This process, and what it can tell of others. */
export interface Self {
  readonly user: string;
  readonly command: string;
  /** Equal for two processes only if they see the same process IDs. */
  readonly machine: string;
  readonly pid: number;
  isRunning(pid: number): boolean;
}

export interface Holder extends Omit<Self, "isRunning"> {
  readonly run: string;
  readonly since: string;
}

export interface LockSetting {
  readonly records: RecordStore;
  readonly self: Self;
  /** The time on the engine's clock. */
  readonly now: () => number;
}

const holderOf = (entry: Entry): Holder => JSON.parse(entry.data);

export function liveHolderAmong(
  entries: readonly Entry[],
  { self, now }: Omit<LockSetting, "records">,
): Holder | undefined {
  const latest = entries.at(-1);
  if (!latest || now() - latest.createdAt > EXPIRY_MS) return undefined;
  const holder = holderOf(latest);
  return holder.machine === self.machine && !self.isRunning(holder.pid) ? undefined : holder;
}

export const liveHolder = async (setting: LockSetting): Promise<Holder | undefined> =>
  liveHolderAmong(await setting.records.list("lock"), setting);

export const describeHolder = ({ user, command, pid, since }: Holder): string =>
  `${user} (${command}, process ${pid}) since ${since}`;

/** One writer per project. The lock is a lease: its holder renews it by making the next generation. */
export class Lock {
  private readonly losing = new AbortController();
  private readonly timer = setInterval(() => this.renew().catch(() => {}), RENEW_MS).unref();
  private renewal?: Promise<void>;
  /** Aborts when another process has taken the lock over. */
  readonly lost: AbortSignal = this.losing.signal;

  private constructor(
    private readonly records: RecordStore,
    readonly holder: Holder,
    private entry: Entry,
    private renewedAt: number,
  ) {}

  static async acquire(
    setting: LockSetting,
    wait: { readonly limitMs: number; readonly signal: AbortSignal; readonly onWait: (holder: Holder) => void },
  ): Promise<Lock> {
    const { records } = setting;
    const { user, command, machine, pid } = setting.self;
    const run = randomBytes(6).toString("hex");
    const deadline = Date.now() + wait.limitMs;
    let announced: string | undefined;
    for (;;) {
      wait.signal.throwIfAborted();
      const entries = await records.list("lock");
      const other = liveHolderAmong(entries, setting);
      if (!other || other.run === run) {
        const began = Date.now();
        const since = new Date(began).toISOString().replace(/\.\d+/, "");
        const holder: Holder = { user, command, machine, pid, run, since };
        const entry = await advance(records, entries, holder);
        if (entry) return new Lock(records, holder, entry, began);
      } else if (Date.now() >= deadline) {
        throw new Problem(
          "locked",
          `The project is still locked by ${describeHolder(other)}. Nothing was changed.`,
          `Try again, or wait longer than ${formatDuration(wait.limitMs)} with --lock-timeout.`,
        );
      } else if (announced !== other.run) {
        announced = other.run;
        wait.onWait(other);
      }
      await sleep(randomInt(POLL_MS / 2, POLL_MS * 2));
    }
  }

  /** Throws if the lock is lost. A process that was suspended finds that out here, before it changes anything. */
  async check(): Promise<void> {
    if (Date.now() - this.renewedAt > TRUSTED_MS) await this.renew();
    this.lost.throwIfAborted();
  }

  async release(): Promise<void> {
    clearInterval(this.timer);
    await this.renewal?.catch(() => {});
    await this.records.remove(this.entry.id);
  }

  private renew(): Promise<void> {
    const attempt = async (): Promise<void> => {
      const began = Date.now();
      const entry = this.lost.aborted ? undefined : await advance(this.records, [this.entry], this.holder);
      if (!entry) {
        const message = "Another process has taken the project's lock over, so this one stopped.";
        const hint = "Check the project with `docker orchestrate rollout status`.";
        return this.losing.abort(new Problem("locked", message, hint));
      }
      this.entry = entry;
      this.renewedAt = began;
    };
    this.renewal ??= attempt().finally(() => {
      this.renewal = undefined;
    });
    return this.renewal;
  }
}

/**
 * Makes the generation after `seen`. Names are freed and used again, so it has won only if the store then holds
 * the entry that it built on, and no other that is as high as its own.
 */
async function advance(records: RecordStore, seen: readonly Entry[], holder: Holder): Promise<Entry | undefined> {
  const base = seen.at(-1);
  const generation = (base?.generation ?? 0) + 1;
  await records.create("lock", generation, JSON.stringify(holder));
  const entries = await records.list("lock");
  const mine = entries.find((entry) => entry.generation === generation && holderOf(entry).run === holder.run);
  if (!mine) return undefined;
  const others = entries.filter((entry) => entry !== mine);
  const won =
    others.every((entry) => entry.generation < generation) && (!base || others.some(({ id }) => id === base.id));
  await Promise.all((won ? others : [mine]).map((entry) => records.remove(entry.id)));
  return won ? mine : undefined;
}

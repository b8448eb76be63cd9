import { randomBytes, randomInt } from "node:crypto";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import type { History, ServiceRecord, Workload } from "#model";
import { mapValues, omit, refusal, sleep } from "#util";
import type { Entry, RecordStore } from "./record-store.ts";
import { amendRevisions, withRecord } from "./revisions.ts";

const FORMAT = 2;
const FORMAT_1_KINDS = ["Compose", "Deployment", "Service"];
const LARGEST_BYTES = 256 * 1024 * 1024;

/** `writes` marks the last few writes, by which a writer finds its own in a later generation. */
type Stored = History & { readonly writes: readonly string[] };
type Change = (history: History) => History;

const mapWorkloads = (record: Stored, change: (workload: Workload) => Workload): Stored => ({
  ...record,
  services: mapValues(record.services, (service) =>
    amendRevisions(service, ({ workload }) => ({ workload: change(workload) })),
  ),
});

/** A workload's kind is not stored, since its manifest tells it. */
const withKind = (workload: Workload): Workload =>
  Object.assign({ kind: "manifest" in workload ? workload.manifest.kind : "Compose" }, workload);

/** The oldest that can hold it, so that an older release keeps working on projects that need nothing newer. */
const formatOf = ({ services }: History): History["format"] =>
  Object.values(services)
    .flatMap(({ revisions }) => revisions)
    .every(({ workload }) => FORMAT_1_KINDS.includes(withKind(workload).kind))
    ? 1
    : FORMAT;

/** The format's number stands outside the compressed part, so that any version can tell what it cannot read. */
export function encode(record: Stored): string {
  const params = { [constants.BROTLI_PARAM_QUALITY]: 4, [constants.BROTLI_PARAM_LGWIN]: 24 };
  const format = formatOf(record);
  const json = JSON.stringify(mapWorkloads({ ...record, format }, (workload) => omit(workload, "kind")));
  return `${format}:${brotliCompressSync(json, { params }).toString("base64")}`;
}

export function decode(data: string, project: string): Stored {
  const [format, payload = ""] = data.split(":");
  if (Number(format) > FORMAT) {
    throw refusal(
      `The history of project ${project} has format ${format}, from a newer docker orchestrate. It was left as it is.`,
      "Upgrade docker orchestrate on this machine.",
    );
  }
  try {
    const json = brotliDecompressSync(Buffer.from(payload, "base64"), { maxOutputLength: LARGEST_BYTES }).toString();
    return mapWorkloads(JSON.parse(json), withKind);
  } catch {
    throw refusal(
      `The history of project ${project} cannot be read. It was left as it is.`,
      `To start a new one, remove what \`docker network ls\` or \`docker config ls\` lists as orchestrate.${project}.history.`,
    );
  }
}

/** A project's history. Updates are safe without the lock, which `rollout pause` relies on. */
export class HistoryStore {
  private stored: Stored = {
    format: FORMAT,
    key: randomBytes(16).toString("hex"),
    changes: 0,
    services: {},
    writes: [],
  };
  private staged: Change[] = [];
  private entries: readonly Entry[] = [];
  private waiting?: { readonly changes: Change[]; readonly done: Promise<void> };
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly records: RecordStore,
    private readonly project: string,
  ) {}

  /** As last read or written, with what is staged. */
  get history(): History {
    return this.staged.reduce<History>((history, change) => change(history), this.stored);
  }

  /** Makes a change that is stored only with the next update, so that a dry run or a refusal leaves no trace. */
  stage(change: Change): void {
    this.staged.push(change);
  }

  get exists(): boolean {
    return this.entries.length > 0;
  }

  async read(): Promise<History> {
    await this.inTurn(() => this.load());
    return this.history;
  }

  /** `change` may run more than once. Changes that queue up behind a write go out together. */
  update(change: Change): Promise<void> {
    if (!this.waiting) {
      const changes: Change[] = [];
      const done = this.inTurn(() => {
        this.waiting = undefined;
        return this.write((history) => changes.reduce((result, next) => next(result), history));
      });
      this.waiting = { changes, done };
    }
    this.waiting.changes.push(change);
    return this.waiting.done;
  }

  amend(service: string, change: (record: ServiceRecord) => ServiceRecord): Promise<void> {
    return this.update((history) => {
      const record = history.services[service];
      return record ? withRecord(history, service, change(record)) : history;
    });
  }

  async erase(): Promise<void> {
    for (const entry of await this.records.list("history")) await this.records.remove(entry.id);
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queue.then(work);
    this.queue = result.catch(() => {});
    return result;
  }

  private async load(known?: { readonly data: string; readonly record: Stored }): Promise<Stored> {
    const entries = await this.records.list("history");
    const latest = entries.at(-1);
    if (latest && latest.id !== this.entries.at(-1)?.id) {
      this.stored = latest.data === known?.data ? known.record : decode(latest.data, this.project);
    }
    this.entries = entries;
    return this.stored;
  }

  private async write(change: Change): Promise<void> {
    const mark = randomBytes(6).toString("hex");
    for (;;) {
      const changed = change(this.history);
      if (changed === this.stored) return;
      const record = { ...changed, writes: [...this.stored.writes.slice(-19), mark] };
      const data = encode(record);
      const id = await this.records.create("history", (this.entries.at(-1)?.generation ?? 0) + 1, data);
      // Removing old generations frees their names, so having made one proves nothing until it is seen to be the latest.
      if ((await this.load({ data, record })).writes.includes(mark)) {
        this.staged = [];
        await Promise.all(this.entries.slice(0, -1).map((entry) => this.records.remove(entry.id)));
        return;
      }
      if (id) await this.records.remove(id);
      await sleep(randomInt(50));
    }
  }
}

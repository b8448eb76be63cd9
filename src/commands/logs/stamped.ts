// Lines with the times that the engine gave them, by which the output of several containers is merged and resumed.

export interface StampedLine {
  /** Always nine decimals and UTC, so that text order is time order. */
  readonly stamp: string;
  readonly text: string;
}

const STAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z /;

/** What follows a carriage return has no stamp of its own. A line of over 16 kB has its stamp again before each part. */
export async function* stamped(lines: AsyncIterable<string>): AsyncGenerator<StampedLine> {
  let stamp = "";
  for await (const line of lines) {
    const lead = STAMP.exec(line)?.[0];
    stamp = lead?.trimEnd() ?? stamp;
    yield { stamp, text: lead ? line.replaceAll(lead, "") : line };
  }
}

/** The `since` that leaves out everything up to and with the stamp. */
export function sinceAfter(stamp: string): string {
  const nanoseconds = BigInt(Date.parse(`${stamp.slice(0, 19)}Z`)) * 1_000_000n + BigInt(stamp.slice(20, 29)) + 1n;
  return String(nanoseconds).replace(/\d{9}$/, ".$&");
}

/** Passes on the lines of all sources, oldest first, and holds only one line of each in memory. */
export async function merge(
  sources: readonly AsyncIterator<StampedLine>[],
  take: (line: StampedLine, source: number) => void,
): Promise<void> {
  const next = async (index: number): Promise<StampedLine | undefined> => (await sources[index]?.next())?.value;
  const heads = await Promise.all(sources.map((_, index) => next(index)));
  for (;;) {
    let first = -1;
    let oldest: StampedLine | undefined;
    for (const [index, head] of heads.entries())
      if (head && (!oldest || head.stamp < oldest.stamp)) [first, oldest] = [index, head];
    if (!oldest) return;
    take(oldest, first);
    heads[first] = await next(first);
  }
}

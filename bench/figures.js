// Medians, targets and Markdown.

function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

/**
 * Takes each measurement `repeats` times, in turns, so that a change in the machine's load meets them all.
 * Gives the median of each figure under the measurement's name, with the single results as `runs`.
 */
export async function medians(repeats, measurements) {
  const results = Object.entries(measurements).map(([name, take]) => ({ name, take, runs: [] }));
  for (let n = 0; n < repeats; n++) for (const { take, runs } of results) runs.push(await take());
  const middle = (runs) => Object.keys(runs[0]).map((key) => [key, median(runs.map((run) => run[key]))]);
  return Object.fromEntries(results.map(({ name, runs }) => [name, { ...Object.fromEntries(middle(runs)), runs }]));
}

export const figure = (value, digits = 0) =>
  Number.isFinite(value)
    ? value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })
    : "not measured";

/** Makes rows for `targets`. */
const target =
  (word, hits) =>
  (what, value, limit, digits = 2) => [
    what,
    figure(value, digits),
    `${word} ${figure(limit, digits)}`,
    Number.isFinite(value) ? (hits(value, limit) ? "hit" : "**miss**") : "",
  ];

export const atMost = target("at most", (value, limit) => value <= limit);
export const atLeast = target("at least", (value, limit) => value >= limit);

export const table = (titles, rows) =>
  [titles, titles.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");

export const targets = (rows) => table(["Target", "Measured", "Wanted", "Result"], rows);

export const section = (title, ...parts) => [`### ${title}`, ...parts].join("\n\n");

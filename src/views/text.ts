import { stringify } from "yaml";

const COLOURS = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;
export type Colour = keyof typeof COLOURS;
export type Paint = (colour: Colour, text: string) => string;

export const painter = (coloured: boolean): Paint =>
  coloured ? (colour, text) => `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : (_, text) => text;

/** Text from files, containers and history must not be able to steer the terminal. */
export const inert = (text: string): string =>
  text
    .replace(/\p{Cc}(?<![\t\n\r])\[[0-?]*[ -/]*[@-~]/gu, "")
    .replace(/\r(?=\n|$)/g, "")
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");

export const indent = (text: string, spaces: number): string => text.replace(/^(?=.)/gm, " ".repeat(spaces));

/** Columns three spaces apart, as kubectl has them. */
export function table(rows: readonly (readonly (string | number | undefined)[])[], firstRow: number = 0): string {
  const cells = rows.map((row) => row.map((cell) => inert(String(cell ?? "<none>")).replace(/\s/g, " ")));
  const widths = (cells[0] ?? []).map((_, column) => Math.max(...cells.map((row) => row[column]?.length ?? 0)));
  return cells
    .slice(firstRow)
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("   ")
        .trimEnd(),
    )
    .join("\n");
}

export function age(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  if (seconds < 120) return `${Math.floor(seconds)}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

export const colouredDiff = (diff: string, paint: Paint): string =>
  inert(diff.trimEnd()).replace(/^[-+@].*/gm, (line) =>
    paint(line[0] === "+" ? "green" : line[0] === "-" ? "red" : "cyan", line),
  );

/** As kubectl writes it, so that it reads back the same. */
export const yamlText = (data: unknown): string => stringify(data, { version: "1.1", aliasDuplicateObjects: false });

import type { Workload } from "./workload.ts";

const SENSITIVE_NAME = /PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|DSN|SALT/i;
/** Hiding a shorter value would garble ordinary text, and give the value away by doing so. */
const SHORTEST_HIDDEN = 6;

/** The values to hide wherever they turn up: in a container's output, or interpolated into a command. */
export function sensitiveValues({
  workload,
  secrets,
}: {
  readonly workload: Workload;
  readonly secrets?: Readonly<Record<string, string>>;
}): string[] {
  const variables = Object.entries(workload.definition.environment ?? {}).flatMap(([name, value]) => [
    SENSITIVE_NAME.test(name) ? value : undefined,
    /:\/\/[^:/@]*:([^@]+)@/.exec(value ?? "")?.[1],
  ]);
  return [...Object.values(secrets ?? {}), ...variables.filter((value) => typeof value === "string")];
}

/** Output comes line by line, so each line of a value is hidden too. */
export const hider = (values: Iterable<string>): ((text: string) => string) => {
  const parts = [...values].flatMap((value) => [value, ...value.split("\n")]).map((part) => part.trim());
  const hidden = parts.filter((part) => part.length >= SHORTEST_HIDDEN).sort((a, b) => b.length - a.length);
  return (text) => hidden.reduce((result, value) => result.replaceAll(value, "<hidden>"), text);
};

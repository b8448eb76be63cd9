import { type Action, changesEdge, LINES_SHOWN, type ServiceResult, type Summary } from "#model";
import type { Concealer } from "#secrets/concealer";
import { formatDuration } from "#util";
import { type Colour, indent, inert, type Paint } from "./text.ts";
import { previewLines } from "./traffic.ts";

const DONE: Readonly<Record<Action, string>> = {
  skip: "unchanged",
  create: "created",
  update: "updated",
  scale: "scaled",
  run: "completed",
  reload: "reloaded",
  tidy: "tidied",
  remove: "removed",
};

const STATES: Readonly<Record<ServiceResult["state"], readonly [Colour, string?]>> = {
  complete: ["green"],
  unchanged: ["dim"],
  paused: ["yellow", "paused"],
  failed: ["red", "failed"],
  "rolled-back": ["red", "failed and rolled back"],
  interrupted: ["yellow", "interrupted"],
  "not-started": ["dim", "not started"],
};

const TITLES = {
  ok: ["green", "Done"],
  failed: ["red", "Failed"],
  interrupted: ["yellow", "Interrupted"],
  paused: ["yellow", "Paused"],
} as const;

const inBrackets = (...facts: unknown[]): string =>
  facts.some(Boolean) ? ` (${facts.filter(Boolean).join(", ")})` : "";

function serviceLines(result: ServiceResult, paint: Paint): string[] {
  const { service, state, action, revision, seconds, failures, error, serving, canary, next } = result;
  const [colour, word = DONE[action]] = STATES[state];
  const facts = inBrackets(revision && `revision ${revision}`, seconds > 0 && formatDuration(seconds * 1000));
  const section = (title: string, lines: readonly string[] = []): string[] =>
    lines.length > 0 ? [title, indent(lines.join("\n"), 2)] : [];
  const running = serving?.map(
    ({ name, revision, ready }) => name + inBrackets(revision && `revision ${revision}`, !ready && "not ready"),
  );
  // Replicas mostly fail alike, so only the first is shown in full.
  const details = [
    ...(error ? [error] : []),
    ...failures.flatMap(({ replica, reason, hint, probes, logs }, index) => [
      `${replica}: ${reason}`,
      ...(index === 0 && hint ? [hint] : []),
      ...(index === 0 ? [...section("Its health check:", probes), ...section("Its last output:", logs)] : []),
    ]),
    ...(running && (action !== "run" || running.length > 0) ? [`Running now: ${running.join(", ") || "nothing"}`] : []),
    ...(canary ? [`The canary has ${canary.share}% of the requests. Nothing judges it during the pause.`] : []),
    ...previewLines(canary),
    ...section("Next:", next),
  ];
  return [`  ${inert(service)}: ${paint(colour, word)}${facts}`, ...details.map((line) => indent(inert(line), 4))];
}

export const concealedSummary = (summary: Summary, { own, foreign }: Concealer): Summary => ({
  ...summary,
  error: summary.error && own(summary.error),
  services: summary.services.map((service) => ({
    ...service,
    error: service.error && own(service.error),
    failures: service.failures.map(({ reason, logs, probes, ...failure }) => ({
      ...failure,
      reason: own(reason),
      logs: logs.slice(-LINES_SHOWN).map(foreign),
      probes: probes.map(foreign),
    })),
  })),
});

export function summaryText({ result, services, error, plan, sites = [] }: Summary, paint: Paint): string {
  if (result === "dry-run") return "Dry run: nothing was changed.";
  const touched = services.filter(({ state }) => state !== "unchanged");
  if (touched.length === 0 && result === "ok" && !changesEdge(plan)) return paint("green", "Nothing to do.");
  const [colour, title] =
    TITLES[result === "ok" && touched.some(({ state }) => state === "paused") ? "paused" : result];
  return [
    paint(colour, title),
    ...touched.flatMap((service) => serviceLines(service, paint)),
    ...sites.map(
      ({ name, action }) => `  ${inert(name)}: ${paint("green", action === "create" ? "served" : "removed")}`,
    ),
    ...(error ? [`  ${inert(error)}`] : []),
  ].join("\n");
}

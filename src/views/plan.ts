import type { CanaryPlan, CanaryStep, Move, ProjectPlan, ServicePlan } from "#model";
import { keepsServing, startsAny } from "#model";
import { formatDuration, percentage, plural } from "#util";
import { inert, type Paint } from "./text.ts";

const NAMES_SHOWN = 4;
const BATCHES_SHOWN = 6;
const SKIPS_SHOWN = 5;

function names(replicas: readonly { readonly name: string }[]): string {
  const shown = replicas.slice(0, NAMES_SHOWN).map(({ name }) => name);
  return [...shown, ...(replicas.length > shown.length ? [`${replicas.length - shown.length} more`] : [])].join(", ");
}

function batchText(moves: readonly Move[], keepOld: boolean): string {
  const outgoing = (stopFirst: boolean): { name: string }[] =>
    moves.flatMap((move) => (move.stopFirst === stopFirst ? (move.outgoing ?? []) : []));
  const fresh = moves.filter((move) => move.incoming === "new").length;
  const checked = moves.flatMap(({ incoming }) => (typeof incoming === "object" ? incoming : []));
  return [
    outgoing(true).length > 0 && `stop ${names(outgoing(true))}`,
    fresh > 0 && `start ${fresh} new`,
    checked.length > 0 && `check ${names(checked)}`,
    outgoing(false).length > 0 &&
      `${keepOld ? "keep" : "stop"} ${names(outgoing(false))}${keepOld ? " until the end" : ""}`,
  ]
    .filter(Boolean)
    .join(", then ");
}

function canaryStepText({ share, pauseMs, maxErrorRate, maxLatencyMs }: CanaryStep): string {
  return [
    `canary: ${share > 0 ? `${share}% of requests` : "a preview"}${pauseMs === undefined ? "" : ` for ${formatDuration(pauseMs)}`}`,
    pauseMs === undefined && "then pause",
    maxErrorRate !== undefined && `at most ${percentage(maxErrorRate)} errors`,
    maxLatencyMs !== undefined && `at most ${maxLatencyMs}ms to answer`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** Those up to the first manual pause. */
function canarySteps({ sweep, moves, steps }: CanaryPlan): string[] {
  const manual = steps.findIndex(({ pauseMs }) => pauseMs === undefined);
  return [
    ...(sweep.length > 0 ? [`take the traffic from ${names(sweep)}, and remove it`] : []),
    ...(moves.length > 0 ? [`canary: ${batchText(moves, false)}${startsAny(moves) ? " beside the old" : ""}`] : []),
    ...steps.slice(0, manual < 0 ? undefined : manual + 1).map(canaryStepText),
  ];
}

function steps(plan: ServicePlan): string[] {
  const { batches, sweep, retire, policy, canary } = plan;
  const trivial = batches.length === 1 && batches.flat().every((move) => move.incoming === "new" && !move.outgoing);
  const lines = trivial
    ? []
    : batches.map((moves, index) => `${index + 1}. ${batchText(moves, Boolean(policy && keepsServing(policy)))}`);
  if (canary?.steps.some(({ pauseMs }) => pauseMs === undefined))
    return [...canarySteps(canary), "the rest waits for `rollout resume`"];
  return [
    ...(sweep.length > 0 ? [`remove ${names(sweep)}, left from before`] : []),
    ...(canary ? canarySteps(canary) : []),
    ...(lines.length > BATCHES_SHOWN ? [...lines.slice(0, BATCHES_SHOWN - 2), "…", ...lines.slice(-1)] : lines),
    ...(policy?.verifyMs ? [`verify for ${formatDuration(policy.verifyMs)}, then remove the old containers`] : []),
    ...(canary?.moves.length ? ["remove the canary"] : []),
    ...(retire.length > 0 ? [`remove ${names(retire)}`] : []),
  ];
}

function headline({ action, from, to, order, policy, batches, held, canary }: ServicePlan): string {
  if (canary?.sweep.length && batches.length === 0 && from === to) return "take the canary back";
  if (action === "create") return `create ${plural(to, "replica")}`;
  if (action === "scale") return `scale from ${from} to ${to}`;
  if (action === "run") return "run to completion";
  if (action !== "update") return held && action === "skip" ? "hold" : action;
  const delay = batches.length > 1 && policy?.delayMs ? `, ${formatDuration(policy.delayMs)} between batches` : "";
  return `update ${from === to ? plural(to, "replica") : `from ${from} to ${plural(to, "replica")}`}, ${order}${delay}`;
}

export function planText(plan: ProjectPlan, paint: Paint): string {
  const quiet = plan.services.filter(
    (step) => step.action === "skip" && !step.condition && step.causes.length + step.notes.length === 0,
  );
  const shown = quiet.length > SKIPS_SHOWN ? plan.services.filter((step) => !quiet.includes(step)) : plan.services;
  const lines = [
    paint("bold", `Plan for ${plan.project}`),
    ...plan.resources.map(({ action, kind, name, cause }) => inert(`  ${action} ${kind} ${name}: ${cause}`)),
    ...shown.flatMap((step) => {
      const causes =
        step.causes.join("; ") ||
        (step.held ? "paused" : step.action === "run" ? "it runs on every deploy" : "unchanged");
      const head = `  ${step.service}: ${headline(step)} (${causes})`;
      const details = [...(step.condition ? [`conditional: ${step.condition}`] : []), ...steps(step), ...step.notes];
      return [
        step.action === "skip" && !step.held ? paint("dim", inert(head)) : inert(head),
        ...details.map((line) => inert(`    ${line}`)),
      ];
    }),
    ...(shown.length < plan.services.length ? [paint("dim", `  ${quiet.length} services: skip (unchanged)`)] : []),
    ...(plan.services.length + plan.resources.length === 0 ? ["  no service"] : []),
    ...plan.questions.map((question) => paint("yellow", inert(`  ${question}`))),
  ];
  return lines.join("\n");
}

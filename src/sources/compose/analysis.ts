// Reads how real traffic is to judge a rollout: from keys of `update_config`, or from a Deployment's annotations.
import type { Analysis, CanaryStep, Strategy } from "#model";
import { isRecord, parseDuration, refusal } from "#util";
import { Section } from "./section.ts";

export const ANALYSIS_KEYS = ["trial", "retry-on-old", "verify", "canary"];

const STEP_KEYS = ["share", "pause", "max_error_rate", "max_latency"];
const MOST_STEPS = 100;

function percent(value: unknown): number | undefined {
  const [, number] = /^(\d+(?:\.\d+)?) ?%?$/.exec(String(value)) ?? [];
  return Number(number) <= 100 ? Number(number) : undefined;
}

function readStep(values: Readonly<Record<string, unknown>>, place: string): CanaryStep {
  const step = new Section(values, `${place}.`);
  step.refuseOthers(STEP_KEYS);
  const share = step.read("share", "a whole percentage from 0 to 100", (value) =>
    Number.isInteger(percent(value)) ? percent(value) : undefined,
  );
  const pause = step.read("pause", "a duration such as 2m, or manual", (value) =>
    value === "manual" ? value : parseDuration(String(value)),
  );
  // A bare 0.5 could be a half or half a percent.
  const rate = step.read("max_error_rate", "a percentage such as 1%", (value) =>
    /%$|^0$/.test(String(value)) ? percent(value) : undefined,
  );
  const maxLatencyMs = step.duration("max_latency");
  if (share === undefined || pause === undefined)
    throw refusal(
      `${place} needs a share and a pause.`,
      "For example: {share: 10, pause: 2m} or {share: 50, pause: manual}",
    );
  if ((pause === "manual" || share === 0) && (rate ?? maxLatencyMs) !== undefined)
    throw refusal(
      `${place} cannot have limits: ${share === 0 ? "it gets no share of the requests" : "nothing watches during a manual pause"}.`,
      "Put them on a step with a share and a duration.",
    );
  return { share, pauseMs: pause === "manual" ? undefined : pause, maxErrorRate: rate && rate / 100, maxLatencyMs };
}

/** Each key begins with `lead`. `place` is the section's, for messages. */
export function readAnalysis(section: Section, lead: string, place: string): Pick<Strategy, keyof Analysis | "canary"> {
  const steps = section.read(
    `${lead}canary`,
    `a list of at most ${MOST_STEPS} steps such as {share: 10, pause: 2m}`,
    (value) => (Array.isArray(value) && value.length <= MOST_STEPS && value.every(isRecord) ? value : undefined),
  );
  return {
    trial: section.flag(`${lead}trial`),
    retryOnOld: section.flag(`${lead}retry-on-old`),
    verifyMs: section.duration(`${lead}verify`),
    canary: steps?.map((step, index) => readStep(step, `${place}${lead}canary[${index}]`)),
  };
}

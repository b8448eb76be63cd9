import { undoTarget } from "#history/revisions";
import type { Replica, ServiceRecord, ServiceResult } from "#model";
import { currentRevision, isLive, manifestOf, revisionOf, sameConfiguration, sameImage } from "#model";
import { hider, mapStrings } from "#secrets/sensitive";
import type { ChangeFlags, Context, Session } from "#session";

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** The flags by which another command finds the same project. */
function projectFlags(
  { file, envFile, profile, projectDirectory, projectName }: ChangeFlags,
  manifest: boolean,
): string[] {
  const each = (flag: string, values: readonly (string | undefined)[] = []): string[] =>
    values.flatMap((value) => (value ? [flag, value] : []));
  if (manifest) return each("-n", [projectName]);
  return [
    ...each("-f", file),
    ...each("--env-file", envFile),
    ...each("--profile", profile),
    ...each("--project-directory", [projectDirectory]),
    ...each("-p", [projectName]),
  ];
}

/** The command as it was typed, unless it cannot be run twice. */
function repeated({ typed, self, concealer }: Context, { message }: ChangeFlags): string[] | undefined {
  if (["rollout resume", "expose"].includes(self.command)) return undefined;
  const words = typed.map((word) => (message && word.endsWith(message) ? concealer.own(word) : word));
  return self.command === "create" ? words.with(words.indexOf("create"), "apply") : words;
}

/** What the user can type after a rollout that did not complete. */
export function nextSteps(
  { flags, context }: Session,
  result: ServiceResult,
  record: ServiceRecord | undefined,
  replicas: readonly Replica[],
): string[] {
  const { service, state, failures } = result;
  const current = currentRevision(record);
  const manifest = Boolean(manifestOf(current?.workload));
  const where = projectFlags(flags, manifest);
  const ours = (...words: string[]): string[] => ["orchestrate", ...words, ...where];
  const typed = repeated(context, flags);
  const mixed = replicas.some((replica) => isLive(replica) && revisionOf(replica, record) === current);
  const canUndo = record && !current?.workload.oneShot && current?.outcome !== "complete" && undoTarget(record);
  const differs = current && canUndo && !sameConfiguration(current, canUndo);
  // The tag goes back to the image that serves, so only a build tries the new one again.
  const rebuilds = differs && current.workload.definition.build && !sameImage(current.pinned, canUndo.pinned);
  const retry = typed ?? (manifest ? ["apply", "-f", "FILE", ...where] : ["deploy", service, ...where]);
  const deploys = !typed || context.self.command === "deploy";
  const again = rebuilds && deploys && !retry.includes("--build") ? [...retry, "--build"] : retry;
  const wrote = failures.length > 0 && record?.previous?.replicas.some(({ lines }) => lines.length > 0);
  const steps: (false | undefined | [string[], string])[] = [
    wrote && [ours("logs", service, "--previous"), "what it wrote last"],
    state === "paused" && [ours("rollout", "resume", service), "finish the rollout"],
    canUndo &&
      ((mixed && differs) || !replicas.some(isLive)) && [
        ours("rollout", "undo", service),
        `go back to revision ${canUndo.number}`,
      ],
    state !== "paused" && [
      ["orchestrate", ...again],
      state === "interrupted" ? "carry on" : "try again, once the cause is fixed",
    ],
  ];
  // Without these, the command would reach another engine.
  const docker = ["docker", ...mapStrings(context.cli.flags, hider([]))];
  return steps.flatMap((step) => (step ? `${[...docker, ...step[0]].map(quoted).join(" ")}  # ${step[1]}` : []));
}

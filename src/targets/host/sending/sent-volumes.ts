// How containers mount the volumes of sent files, and how long those are kept.

import { listVolumes, removeVolume, tolerate } from "#docker";
import type { Goal, History, MountSpec, SentPath, ServiceDefinition, ServiceRecord, Workload } from "#model";
import { containerTemplate, currentRevision, filePath, hasWorked, isSent, LABEL, sentDigests } from "#model";
import type { Host } from "#targets/shared/target";
import { refusal } from "#util";
import { volumeMount } from "../pods/storage/volume-files.ts";

/** The name of a single file in its volume. */
export const SINGLE_FILE = "file";

export const sentMounts = ({ sent = [] }: Workload): MountSpec[] =>
  sent.map(({ volume, target, folder }) => volumeMount(volume, target, true, folder ? undefined : SINGLE_FILE));

/** The definition without the mounts, configs and secrets that `sentMounts` stand for. */
export function withoutSent(workload: Workload): ServiceDefinition {
  const { definition, sent } = workload;
  if (!sent) return definition;
  return {
    ...definition,
    volumes: definition.volumes?.filter(({ target }) => !isSent(workload, target)),
    configs: definition.configs?.filter((config) => !isSent(workload, filePath("config", config))),
    secrets: definition.secrets?.filter((secret) => !isSent(workload, filePath("secret", secret))),
  };
}

/** Every version of a config or a mount. Of a secret, only the one that is wanted and the last that worked. */
function keptBy(record: ServiceRecord): SentPath[] {
  const of = (revisions: ServiceRecord["revisions"]): SentPath[] =>
    revisions.flatMap(({ workload }) => workload.sent ?? []);
  const worked = new Map(of(record.revisions.filter(hasWorked)).map((sent) => [sent.target, sent]));
  return [
    ...of(record.revisions).filter(({ kind }) => kind !== "secret"),
    ...of([currentRevision(record) ?? []].flat()),
    ...worked.values(),
  ];
}

export const sentIn = (history: History | undefined): SentPath[] =>
  Object.values(history?.services ?? {}).flatMap(keptBy);

/** A stored revision, with today's secrets where its own are gone. The engine would make an empty volume of any other. */
export function withKeptFiles(goal: Goal, { services }: History, present: readonly string[]): Goal {
  const { workload, pinned } = goal;
  const gone = (workload.sent ?? []).filter(({ volume }) => !present.includes(volume));
  if (gone.length === 0 || goal.count === 0) return goal;
  const record = services[workload.name];
  const secrets = (record ? keptBy(record) : []).filter(
    ({ kind, volume }) => kind === "secret" && present.includes(volume),
  );
  const successorOf = (old: SentPath): SentPath => {
    const found = old.kind === "secret" && secrets.findLast(({ target }) => target === old.target);
    if (found) return found;
    throw refusal(
      `Service ${workload.name} needs ${old.source} as it was sent, and its volume ${old.volume} is gone. Nothing was changed.`,
      "Deploy it again with --send, or choose another revision.",
    );
  };
  const next = { ...workload, sent: workload.sent?.map((one) => (gone.includes(one) ? successorOf(one) : one)) };
  const kept = gone.map(
    ({ target }) => `The secret at ${target} keeps its present value: history does not hold the old one.`,
  );
  const changed = { ...goal, workload: next, notes: [...(goal.notes ?? []), ...kept] };
  if (!pinned) return changed;
  const template = containerTemplate(pinned);
  const others = (template.HostConfig.Mounts ?? []).filter(({ Target }) => !isSent(next, Target));
  const HostConfig = { ...template.HostConfig, Mounts: [...others, ...sentMounts(next)] };
  const files = { ...pinned.files, ...sentDigests(next) };
  return { ...changed, pinned: { ...pinned, files, template: { ...template, HostConfig } } };
}

/** They are copies, and hold nothing that a container wrote. The engine keeps one that a container has. */
export async function removeUnusedSentVolumes({ engine, project }: Host, history: History | undefined): Promise<void> {
  const kept = sentIn(history).map(({ volume }) => volume);
  for (const { Name } of await listVolumes(engine, { label: [`${LABEL.sent}=${project}`] }))
    if (!kept.includes(Name)) await removeVolume(engine, Name).catch(tolerate(404, 409));
}

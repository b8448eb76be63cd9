// Tells a command's output which secrets and names the files and history have.
import type { History, Workload } from "#model";
import { type Concealer, namesIn } from "#secrets/concealer";
import { definitionSecrets, sensitiveValues } from "#secrets/sensitive";
import type { Project } from "#sources/compose/project";

const workloadsOf = ({ services }: History): Workload[] =>
  Object.values(services).flatMap(({ revisions }) => revisions.map(({ workload }) => workload));

/** Of every service and revision, since one service may print another's password, or an old one. */
export const knownSecrets = (history: History): string[] =>
  workloadsOf(history).flatMap((workload) => sensitiveValues({ workload }));

export function learnHistory(concealer: Concealer, project: string, history: History): void {
  concealer.add(() => knownSecrets(history));
  concealer.spare([
    project,
    ...workloadsOf(history).flatMap(({ name, definition, resources }) => namesIn(name, definition, resources)),
  ]);
}

export function learnFiles(concealer: Concealer, { model, origin, sensitive }: Project): void {
  const services = Object.entries(model.services);
  concealer.add(() => [...sensitive, ...services.flatMap(([, definition]) => definitionSecrets(definition))]);
  concealer.spare([
    model.name,
    origin.directory,
    ...services.flatMap(([name, definition]) => namesIn(name, definition, model)),
  ]);
}

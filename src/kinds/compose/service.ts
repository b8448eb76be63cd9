// A service of a Compose file, where it differs from a Deployment.

import { imageIn } from "#model";
import { servingRevision } from "#session";
import { editableText, parseEdited } from "#sources/compose/editable";
import { omit, refusal } from "#util";
import type { WorkloadKind } from "../kind.ts";
import { exposeInFiles } from "./expose.ts";

export const COMPOSE_WORKLOAD: WorkloadKind = {
  historyLimitKey: "x-revision-history-limit",
  editedRevision(record) {
    // After a failure, what is live is the revision that still serves.
    const lost = ["failed", "rolled-back", "interrupted"].includes(record.revision.outcome);
    const revision = (lost && servingRevision(record, [])) || record.revision;
    const { name, reconstructed } = revision.workload;
    if (!reconstructed) return revision;
    throw refusal(
      `Service ${name} runs as Docker Compose started it, from a definition that history does not have.`,
      `Deploy it from its file once: docker orchestrate deploy ${name}`,
    );
  },
  editText: (project, { revision }) => editableText(project, revision.workload),
  saveEdit: async ({ session, record, rollOut }, _file, text) =>
    rollOut(await parseEdited(session.cli, session.project, record.revision.workload, text, record.origin)),
  setImages({ record, rollOut }, images) {
    const { workload } = record.revision;
    const [image = "", ...more] = images.map(imageIn);
    if (more.length > 0) throw refusal(`Service ${workload.name} has one image, not ${images.length}.`);
    const buildKeys = workload.definition.pull_policy === "build" ? ["build", "pull_policy"] : ["build"];
    const unbuilt = omit(workload.definition, ...buildKeys);
    return rollOut({ ...workload, image, definition: { ...unbuilt, image } }, `set image to ${image}`);
  },
  setVariables({ record, rollOut }, values, cause) {
    const { workload } = record.revision;
    const all = Object.entries({ ...workload.definition.environment, ...values });
    const kept = all.flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]));
    const environment = kept.length > 0 ? Object.fromEntries(kept) : undefined;
    return rollOut({ ...workload, definition: { ...workload.definition, environment } }, cause);
  },
  expose: exposeInFiles,
  checkDelete(project, name) {
    throw refusal(`${name} is a Compose service of project ${project}.`, "Take it out of its file, and deploy.");
  },
};

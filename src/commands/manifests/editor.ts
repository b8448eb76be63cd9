// What `edit` and `set image` share: a live service, and the ways to roll a change to it out.

import { converge } from "#converge/converge";
import { workloadKind } from "#kinds/all";
import { editedObject, ignoredText, readBundle } from "#kinds/bundle";
import type { Editor, WorkloadKind } from "#kinds/kind";
import { type Summary, statedCount, type Workload } from "#model";
import type { LiveRecord, LocalInputs, Session } from "#session";
import { loadLocalInputs, runningRecordOf, storedGoal, withFollowers } from "#session";
import { applyObjects } from "./apply.ts";

async function rollOutEdited(
  session: Session,
  local: LocalInputs,
  record: LiveRecord,
  workload: Workload,
  cause?: string,
): Promise<Summary> {
  const stored = storedGoal(record, record.revision, local);
  // Assessing what runs finds its secrets, in its containers if not in the files.
  const running = { goals: [{ ...stored, scaleOnly: true, count: 0 }], removals: {} };
  const [current] = (await session.target.assess(running, session.store.history)).goals;
  const stated = statedCount(workload.definition);
  const goal = {
    ...stored,
    workload,
    pinned: undefined,
    count: stated === statedCount(record.revision.workload.definition) ? record.count : (stated ?? record.count),
    secrets: { ...local.secrets, ...current?.secrets },
    notes: [
      ...(stored.notes ?? []),
      "The file does not have this change, so the next deploy from it will replace the change.",
    ],
  };
  return converge(session, {
    goals: await withFollowers(session, [goal], local),
    removals: {},
    stamp: () => ({ cause }),
  });
}

export async function openEditor(session: Session, service: string): Promise<Editor & { readonly kind: WorkloadKind }> {
  const local = await loadLocalInputs(session, [service]);
  const stored = runningRecordOf(session, service);
  const kind = workloadKind(stored.revision.workload);
  const record = { ...stored, revision: kind.editedRevision(stored) };
  return {
    session,
    kind,
    record,
    apply: applyObjects,
    applyText: (file, text) => applyEdited(session, record, file, text),
    rollOut: (workload, cause) => rollOutEdited(session, local, record, workload, cause),
  };
}

async function applyEdited(session: Session, record: LiveRecord, file: string, text: string): Promise<Summary> {
  const bundle = readBundle([{ file, text }]);
  const summary = await applyObjects(session, [editedObject(bundle, session.project, record)], { result: "edited" });
  const ignored = ignoredText(bundle);
  if (ignored) session.emit({ type: "warning", text: ignored });
  return summary;
}

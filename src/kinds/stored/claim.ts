// A PersistentVolumeClaim, which stands for a named volume.

import { inspectVolume } from "#docker";
import { claimVolumeName } from "#model";
import { manifestSchema } from "#sources/kubernetes/metadata";
import { claimSpec } from "#sources/kubernetes/storage";
import { AGE, fields, NAME, nameAndLabels, tableOf } from "#views/layout";
import type { Viewer } from "#views/survey";
import type { Kind } from "../kind.ts";
import { listStored, type ObjectView } from "./stored-object.ts";

/** A claim has a volume once a pod has used it. */
type ClaimView = ObjectView & { readonly volume?: string };

const viewer: Viewer<ClaimView> = {
  async list(survey) {
    const { engine, project } = survey.session;
    const claims = await listStored(survey, "PersistentVolumeClaim");
    const volumes = await Promise.all(claims.map(({ name }) => inspectVolume(engine, claimVolumeName(project, name))));
    return claims.map((claim, index) => ({ ...claim, volume: volumes[index]?.Name }));
  },
  table: tableOf<ClaimView>([
    NAME,
    ["STATUS", ({ volume }) => (volume ? "Bound" : "Pending")],
    ["VOLUME", ({ volume }) => volume],
    AGE,
  ]),
  describe: (claim) => ({ text: fields([...nameAndLabels(claim), ["Volume", claim.volume]]) }),
};

export const CLAIM: Kind = {
  name: "PersistentVolumeClaim",
  plural: "persistentvolumeclaims",
  spellings: /^(persistentvolumeclaims?|pvc)$/i,
  viewer,
  manifest: {
    versions: ["v1"],
    schema: manifestSchema("PersistentVolumeClaim", { spec: claimSpec }, "spec"),
    store: () => ({ values: {} }),
    deletionNote: (namespace, name) => `The data of claim ${name} stays in volume ${claimVolumeName(namespace, name)}.`,
  },
};

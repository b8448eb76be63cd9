// A PersistentVolume: a folder of the host, which a claim of any namespace can get.

import { listVolumes } from "#docker";
import { COMPOSE_LABEL, LABEL, type Manifest } from "#model";
import { manifestSchema } from "#sources/kubernetes/metadata";
import { volumeOffer, volumeSpec } from "#sources/kubernetes/storage";
import { AGE, fields, NAME, nameAndLabels, tableOf } from "#views/layout";
import type { Viewer } from "#views/survey";
import type { Kind } from "../kind.ts";
import { listStored, type ObjectView } from "./stored-object.ts";

interface VolumeView extends ObjectView {
  readonly path: string;
  readonly storageClass: string;
  readonly phase: "Available" | "Bound";
  /** As `NAMESPACE/NAME`. */
  readonly claim?: string;
}

const viewer: Viewer<VolumeView> = {
  async list(survey) {
    const { engine, project } = survey.session;
    const [stored, volumes] = await Promise.all([
      listStored(survey, "PersistentVolume"),
      listVolumes(engine, { label: [LABEL.persistentVolume] }),
    ]);
    return stored.map((item) => {
      const { path, storageClass } = volumeOffer(item.manifest as Manifest, project);
      const labels = volumes.find(({ Labels }) => Labels[LABEL.persistentVolume] === item.name)?.Labels;
      const claim = labels && `${labels[COMPOSE_LABEL.project]}/${labels["com.docker.compose.volume"]}`;
      const phase = claim ? "Bound" : "Available";
      return { ...item, path, storageClass, claim, phase, manifest: { ...item.manifest, status: { phase } } };
    });
  },
  table: tableOf<VolumeView>([
    NAME,
    ["STATUS", ({ phase }) => phase],
    ["CLAIM", ({ claim }) => claim],
    ["STORAGECLASS", ({ storageClass }) => storageClass || undefined],
    ["PATH", ({ path }) => path],
    AGE,
  ]),
  describe: (volume) => ({
    text: fields([...nameAndLabels(volume), ["Status", volume.phase], ["Claim", volume.claim], ["Path", volume.path]]),
  }),
};

export const PERSISTENT_VOLUME: Kind = {
  name: "PersistentVolume",
  plural: "persistentvolumes",
  spellings: /^(persistentvolumes?|pv)$/i,
  viewer,
  manifest: {
    versions: ["v1"],
    schema: manifestSchema("PersistentVolume", { spec: volumeSpec }, "spec"),
    clusterScoped: true,
    store: () => ({ values: {} }),
    deletionNote: (_, name) => `The folder of PersistentVolume ${name} stays, and so does a claim's use of it.`,
  },
};

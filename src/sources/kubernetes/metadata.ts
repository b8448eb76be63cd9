// The fields that the schemas of all kinds share.

import { omit } from "#util/data";
import { dnsLabel, objectName } from "./pod/schema.ts";
import { clusterOnly, generated, object, refused, type Shape, text, textMap } from "./shape.ts";

/** kubectl's copy of the whole object would carry a Secret's values. */
const annotations: Shape<Readonly<Record<string, string>> | undefined> = (at) => {
  const own = omit(
    textMap()(at),
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
  );
  return Object.keys(own).length > 0 ? own : undefined;
};
export const labels = textMap(/^([a-z0-9.-]+\/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$/);

export const METADATA_FIELDS = {
  name: objectName,
  namespace: dnsLabel,
  labels,
  annotations,
  generateName: refused("give it a name"),
  ...{ uid: generated, resourceVersion: generated, generation: generated, selfLink: generated },
  ...{ creationTimestamp: generated, managedFields: generated },
  ...clusterOnly("ownerReferences", "finalizers", "deletionTimestamp", "deletionGracePeriodSeconds"),
};
export const HEAD_FIELDS = { apiVersion: text, metadata: object(METADATA_FIELDS, "name"), status: generated };
export const REQUIRED_HEAD = ["apiVersion", "kind", "metadata"] as const;

export const dataMap = textMap(/^(?!\.\.|\.$)[\w.-]{1,253}$/);

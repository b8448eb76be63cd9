// The fields that the schemas of all kinds share.

import { omit } from "#util";
import { dnsLabel, objectName } from "./pod/schema.ts";
import type { Fields, Shape, Shaped } from "./shape.ts";
import { clusterOnly, generated, object, oneOf, refused, text, textMap } from "./shape.ts";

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
  uid: generated,
  resourceVersion: generated,
  generation: generated,
  selfLink: generated,
  creationTimestamp: generated,
  managedFields: generated,
  ...clusterOnly("ownerReferences", "finalizers", "deletionTimestamp", "deletionGracePeriodSeconds"),
};
const HEAD_FIELDS = { apiVersion: text, metadata: object(METADATA_FIELDS, "name"), status: generated };
const REQUIRED_HEAD = ["apiVersion", "kind", "metadata"] as const;
type Head = typeof HEAD_FIELDS & { kind: Shape<string> };
type HeadKey = (typeof REQUIRED_HEAD)[number];

/** The schema of a whole manifest: the fields that all kinds have, and the kind's own. */
export const manifestSchema = <F extends Fields, R extends keyof F & string = never>(
  kind: string,
  fields: F,
  ...required: R[]
): Shape<Shaped<Head & F, HeadKey | R>> =>
  object<Head & F, HeadKey | R>({ ...HEAD_FIELDS, kind: oneOf([kind]), ...fields }, ...REQUIRED_HEAD, ...required);

export const dataMap = textMap(/^(?!\.\.|\.$)[\w.-]{1,253}$/);

import { stringify } from "yaml";
import type { Workload } from "#model/workload";
import { HIDDEN } from "#secrets/sensitive";
import type { ContainerSpec, PodSpec } from "./schema.ts";
import { ownerSpecOf, type PodOwnerSpec } from "./template.ts";

const templateOf = (workload: Workload | undefined): PodOwnerSpec["template"] | undefined =>
  workload?.kind === "Deployment" ? ownerSpecOf(workload).template : undefined;

export interface Masking {
  /** Stands for a variable's value that differs from the other revision's. */
  readonly mark: string;
  /** Hides the secrets that stand elsewhere. */
  readonly hide: <T>(data: T) => T;
}

/** A revision's pod template, for a diff with `other`. */
export function templateYaml(workload: Workload, other: Workload | undefined, masking: Masking | undefined): string {
  const template = templateOf(workload);
  const hidden = (key: keyof PodSpec & ("containers" | "initContainers")): ContainerSpec[] | undefined =>
    template?.spec[key]?.map((container) => {
      const counterpart = templateOf(other)?.spec[key]?.find(({ name }) => name === container.name);
      const env = container.env?.map((variable) => {
        const kept =
          !other || counterpart?.env?.some(({ name, value }) => name === variable.name && value === variable.value);
        return variable.value === undefined ? variable : { ...variable, value: kept ? HIDDEN : masking?.mark };
      });
      return { ...container, env };
    });
  const spec = {
    ...template?.spec,
    ...(masking && { containers: hidden("containers"), initContainers: hidden("initContainers") }),
  };
  return stringify(masking ? masking.hide({ ...template, spec }) : { ...template, spec }, {
    version: "1.1",
    sortMapEntries: true,
    aliasDuplicateObjects: false,
    lineWidth: 0,
  });
}

import { stringify } from "yaml";
import type { Workload } from "../model/workload.ts";
import type { ContainerSpec, PodSpec } from "./pod-schema.ts";
import type { Deployment } from "./schema.ts";

const templateOf = (workload: Workload | undefined): Deployment["spec"]["template"] | undefined =>
  (workload?.manifest as Deployment | undefined)?.spec.template;

/** A revision's pod template, for a diff. With a `mark`, values are hidden, and one that differs from `other`'s shows as that. */
export function templateYaml(workload: Workload, other: Workload | undefined, mark: string | undefined): string {
  const template = templateOf(workload);
  const hidden = (key: keyof PodSpec & ("containers" | "initContainers")): ContainerSpec[] | undefined =>
    template?.spec[key]?.map((container) => {
      const counterpart = templateOf(other)?.spec[key]?.find(({ name }) => name === container.name);
      const env = container.env?.map((variable) => {
        const kept =
          !other || counterpart?.env?.some(({ name, value }) => name === variable.name && value === variable.value);
        return variable.value === undefined ? variable : { ...variable, value: kept ? "<hidden>" : mark };
      });
      return { ...container, env };
    });
  const spec = {
    ...template?.spec,
    ...(mark && { containers: hidden("containers"), initContainers: hidden("initContainers") }),
  };
  return stringify(
    { ...template, spec },
    { version: "1.1", sortMapEntries: true, aliasDuplicateObjects: false, lineWidth: 0 },
  );
}

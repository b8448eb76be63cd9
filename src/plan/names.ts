import { DEFAULT_NAME_TEMPLATE, type Replica, type Workload } from "#model";
import { refusal, render } from "#util";

export type Namer = (number: number) => string;

export function namerFor(project: string, workload: Workload, template: string = DEFAULT_NAME_TEMPLATE): Namer {
  return (number) =>
    workload.definition.container_name ??
    render(template, { ProjectName: project, ServiceName: workload.name, InstanceID: number });
}

/** Refuses a template that gives a name which Docker does not allow, or one name twice. */
export function checkNames(names: readonly string[]): void {
  const invalid = names.find((name) => !/^[a-zA-Z0-9][a-zA-Z0-9_.-]+$/.test(name));
  if (invalid !== undefined) throw refusal(`"${invalid}" is not a valid container name.`);
  const seen = new Set<string>();
  const twice = names.find((name) => seen.size === seen.add(name).size);
  if (twice)
    throw refusal(`Two containers would be named ${twice}.`, "Check container_name and --container-name-template.");
}

/**
 * Numbers replicas 1 to N by name. A name's number is never above its `container-number` label, which cannot change,
 * so the next name that Compose picks is free.
 */
export function planRenames(replicas: readonly Replica[], nameOf: Namer): { replica: Replica; name: string }[] {
  return replicas
    .toSorted((a, b) => a.number - b.number || a.createdAt - b.createdAt)
    .map((replica, index) => ({ replica, name: nameOf(index + 1) }))
    .filter(({ replica, name }) => replica.name !== name);
}

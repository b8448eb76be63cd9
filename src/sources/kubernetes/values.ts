// The values that a pod takes from ConfigMaps and Secrets. They are looked up whenever a pod is made.
import type { Objects, Pod, PodContainer, PodField, Projection, ServiceDefinition, Source, Variable } from "#model";
import { objectKey } from "#model";
import type { Trail } from "./place.ts";

export type Variables = ReadonlyMap<string, string>;

const decoded = (base64: string): string => Buffer.from(base64, "base64").toString();

const valuesOf = (objects: Objects, { kind, name }: Source): Map<string, string> =>
  new Map(Object.entries(objects[objectKey(kind, name)]?.values ?? {}));

/** `$(NAME)` becomes its value if it has one, and `$$` is `$`. */
export const expand = (text: string, variables: Variables): string =>
  text.replace(/\$(?:\$|\(([^)]*)\))/g, (whole, name?: string) =>
    name === undefined ? "$" : (variables.get(name) ?? whole),
  );

export function resolveVariables(
  variables: readonly Variable[],
  objects: Objects,
  fields: Partial<Record<PodField, string>>,
): Variables {
  const result = new Map<string, string>();
  const set = (name: string, value: string | undefined): unknown => value !== undefined && result.set(name, value);
  for (const variable of variables) {
    if (variable.kind === "all") {
      for (const [key, value] of valuesOf(objects, variable.source)) set(variable.prefix + key, decoded(value));
    } else if (variable.kind === "key") {
      const value = valuesOf(objects, variable.source).get(variable.key);
      set(variable.name, value && decoded(value));
    } else if (variable.kind === "field") set(variable.name, fields[variable.field]);
    else set(variable.name, variable.kind === "text" ? expand(variable.value, result) : variable.value);
  }
  return result;
}

export interface ProjectedFile {
  readonly path: string;
  readonly content: Buffer;
  readonly mode: number;
}

export function projectedFiles({ source, items, mode, group }: Projection, objects: Objects): ProjectedFile[] {
  const values = valuesOf(objects, source);
  const all: NonNullable<typeof items> = items ?? [...values.keys()].map((key) => ({ key, path: key }));
  return all
    .filter(({ key }) => values.has(key))
    .map((item) => ({
      path: item.path,
      content: Buffer.from(values.get(item.key) ?? "", "base64"),
      mode: (item.mode ?? mode) | (group === undefined ? 0 : 0o440),
    }));
}

export interface Missing {
  readonly text: string;
  /** Where the template asks for it. */
  readonly trail: Trail;
}

const NAMED_AT = {
  ConfigMap: /\.configMap\w*\.name$/,
  Secret: /\.secret\w*\.(name|secretName)$/,
  PersistentVolumeClaim: /\.claimName$/,
};

/** What the pod needs and the namespace lacks. */
export function missingObjects(pod: Pod, objects: Objects): Missing[] {
  const absent = (kind: keyof typeof NAMED_AT, name: string): Missing[] =>
    objects[objectKey(kind, name)]
      ? []
      : [{ text: `${kind} ${name}, which does not exist`, trail: { path: NAMED_AT[kind], value: name } }];
  const lacks = (source: Source, keys: readonly string[], asVariables: boolean): Missing[] => {
    const { kind, name, optional } = source;
    const values = valuesOf(objects, source);
    const at = (key: string, text: string): Missing => ({ text, trail: { path: /\.key$/, value: key } });
    const binary = (keys.length > 0 ? keys : [...values.keys()]).filter(
      (key) => asVariables && decoded(values.get(key) ?? "").includes("\0"),
    );
    return [
      ...binary.map((key) => at(key, `key ${key} of ${kind} ${name} as a variable, which cannot hold a NUL byte`)),
      ...(optional ? [] : absent(kind, name)),
      ...keys
        .filter((key) => !optional && objects[objectKey(kind, name)] && !values.has(key))
        .map((key) => at(key, `key ${key}, which ${kind} ${name} lacks`)),
    ];
  };
  return [
    ...pod.containers
      .flatMap(({ variables }) => variables)
      .flatMap((entry) => ("source" in entry ? lacks(entry.source, "key" in entry ? [entry.key] : [], true) : [])),
    ...Object.values(pod.volumes).flatMap((volume) => {
      if (volume.kind === "files") return lacks(volume.source, volume.items?.map(({ key }) => key) ?? [], false);
      return volume.kind === "claim" && !volume.template ? absent("PersistentVolumeClaim", volume.claim) : [];
    }),
  ];
}

/** Every Secret's values, as they could turn up in a container's output. */
export const secretTexts = (objects: Objects): string[] =>
  Object.values(objects)
    .filter(({ kind }) => kind === "Secret")
    .flatMap(({ values }) => Object.values(values).flatMap((value) => [value, decoded(value)]));

/** A container's command and environment, given the values of its variables. */
export const withVariables = (
  { command, args }: Pick<PodContainer, "command" | "args">,
  variables: Variables,
): ServiceDefinition => ({
  entrypoint: command?.map((word) => expand(word, variables)),
  command: args?.map((word) => expand(word, variables)),
  environment: Object.fromEntries(variables),
});

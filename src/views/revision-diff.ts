// How one revision differs from another, with or without its secrets.

import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { stringify } from "yaml";
import { type ContainerHook, copiedFiles, type Environment, type Revision, type Workload } from "#model";
import { HIDDEN, hiddenAs, isHidden } from "#secrets/context";
import { counterparts, hider, mapStrings, sensitiveValues, stringsIn, withSensitive } from "#secrets/sensitive";
import { workloadYaml } from "#sources/compose/editable";
import type { ContainerSpec } from "#sources/kubernetes/pod/schema";
import { type PodTemplate, podTemplateOf } from "#sources/kubernetes/pod/template";
import { mapValues, same } from "#util";

const TEMPLATE_STYLE = { version: "1.1", sortMapEntries: true, aliasDuplicateObjects: false, lineWidth: 0 } as const;

/** What is known to be secret from sources other than the revision itself. */
export interface KnownSecrets {
  readonly values: readonly string[];
  /** The service's other configurations. */
  readonly others: readonly Workload[];
}

/** Without `known`, nothing is hidden. */
export function revisionDiff(before: Revision | undefined, after: Revision, known: KnownSecrets | undefined): string {
  const partial = before?.workload.reconstructed || after.workload.reconstructed;
  const text = ({ workload, pinned }: Revision, other: Revision | undefined, mark: string): string => {
    const head = `# image ID: ${pinned.imageId}\n`;
    const hide = known && hiderOf(workload, other?.workload, known, mark);
    const template = podTemplateOf(workload);
    if (template)
      return head + stringify(hide ? hide(maskedTemplate(template, other?.workload, mark)) : template, TEMPLATE_STYLE);
    const { environment } = workload.definition;
    // Of a container that Compose made, only these can be compared with a definition.
    const comparable = partial ? { ...workload, definition: { environment }, resources: {} } : workload;
    const unseen = [
      ...copiedFiles(workload).filter(({ kind }) => kind === "secret"),
      ...(workload.sent ?? []).map((sent) => ({ ...sent, path: sent.target })),
    ]
      .filter(({ path }) => other && other.pinned.files[path] !== pinned.files[path])
      .map(({ kind, source }) => `# ${kind} ${source}: ${mark}\n`);
    if (!hide) return head + unseen.join("") + workloadYaml(comparable);
    const { definition, resources } = masked(comparable, other?.workload, mark);
    return head + unseen.join("") + workloadYaml({ ...workload, ...hide({ definition, resources }) });
  };
  return createTwoFilesPatch(
    before ? `revision ${before.number}` : "nothing",
    `revision ${after.number}`,
    before ? text(before, after, hiddenAs("old value")) : "",
    text(after, before, hiddenAs("new value")),
    "",
    "",
    { headerOptions: FILE_HEADERS_ONLY },
  );
}

/** A secret that `other` lacks shows as `mark`, so that a diff still has its line. */
function hiderOf(
  workload: Workload,
  other: Workload | undefined,
  known: KnownSecrets,
  mark: string,
): <T>(data: T) => T {
  const inferred = workload.sensitive
    ? []
    : known.others.flatMap(({ definition, sensitive = [], fromEnvFiles = [] }) =>
        counterparts(workload.definition, definition, [...sensitive, ...fromEnvFiles]),
      );
  const { sensitive = [] } = withSensitive(workload, [...known.values, ...inferred]);
  const kept = other && stringsIn(other).join("\0");
  const hide = hider([...sensitive, ...known.values, ...sensitiveValues({ workload })], {
    short: true,
    mark: (secret) => (kept === undefined || kept.includes(secret) ? HIDDEN : mark),
  });
  // The table above the diff shows the image.
  const shown = (text: string, lead: string): boolean => isHidden(text) || lead === "image=";
  return (data) => mapStrings(data, (text, lead) => (shown(text, lead) ? text : hide(text, lead)));
}

/** Hides values. One that differs from `other`'s shows as `mark`, so that a diff still has its line. */
function masked(workload: Workload, other: Workload | undefined, mark: string): Workload {
  const hide = (value: unknown, counterpart: unknown): string => (!other || same(value, counterpart) ? HIDDEN : mark);
  const variables = (own: Environment | undefined, others: Environment | undefined): Environment | undefined =>
    own && mapValues(own, (value, key) => (value === null ? null : hide(value, others?.[key])));
  const { definition, resources } = workload;
  const hooks = (key: "pre_start" | "post_start" | "pre_stop"): ContainerHook[] | undefined =>
    definition[key]?.map((hook, index) => ({
      ...hook,
      environment: variables(hook.environment, other?.definition[key]?.[index]?.environment),
    }));
  const { build } = definition;
  return {
    ...workload,
    definition: {
      ...definition,
      environment: variables(definition.environment, other?.definition.environment),
      build: build && { ...build, args: variables(build.args, other?.definition.build?.args) },
      pre_start: hooks("pre_start"),
      post_start: hooks("post_start"),
      pre_stop: hooks("pre_stop"),
    },
    resources: {
      ...resources,
      configs: mapValues(resources.configs, (config, key) => ({
        ...config,
        content: config.content && hide(config.content, other?.resources.configs?.[key]?.content),
      })),
    },
  };
}

/** The same, for the variables of a pod template. */
function maskedTemplate(template: PodTemplate, other: Workload | undefined, mark: string): PodTemplate {
  const mask = (key: "containers" | "initContainers", container: ContainerSpec): ContainerSpec => {
    const counterpart = podTemplateOf(other)?.spec[key]?.find(({ name }) => name === container.name);
    const env = container.env?.map((variable) => {
      const kept =
        !other || counterpart?.env?.some(({ name, value }) => name === variable.name && value === variable.value);
      return variable.value === undefined ? variable : { ...variable, value: kept ? HIDDEN : mark };
    });
    return { ...container, env };
  };
  const containers = template.spec.containers.map((container) => mask("containers", container));
  const initContainers = template.spec.initContainers?.map((container) => mask("initContainers", container));
  return { ...template, spec: { ...template.spec, containers, initContainers } };
}

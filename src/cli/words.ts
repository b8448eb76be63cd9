// Reads which objects a command is about, from kubectl's words and flags, or from manifests.

import { Option } from "@commander-js/extra-typings";
import { inNamespace, type Selection, type Wanted } from "#commands/objects/selection";
import { KINDS, kindOf, POD, RUNNING_KINDS, withKinds } from "#kinds/all";
import { byNamespace, readBundle } from "#kinds/bundle";
import { type Kind, type ObjectRef, objectRef } from "#kinds/kind";
import type { Context } from "#session";
import { type Inputs, readInputs } from "#sources/kubernetes/files";
import { kustomize } from "#sources/kubernetes/kubectl/kustomize";
import { parseFieldSelector, parseLabelSelector } from "#sources/kubernetes/kubectl/selectors";
import { refusal } from "#util";

export const RECURSIVE = new Option("-R, --recursive", "also read the folders inside a folder");
export const KUSTOMIZE = new Option("-k, --kustomize <folder>", "take the manifests from your kustomize or kubectl");
export const SELECTOR = new Option("-l, --selector <labels>", "only those with these labels: app=web, 'tier in (a,b)'");
export const FIELD_SELECTOR = new Option(
  "--field-selector <fields>",
  "only those with these fields: status.phase=Running",
);
export const ALL_NAMESPACES = new Option("-A, --all-namespaces", "look in every namespace and Compose project");

export interface SelectionFlags {
  readonly recursive?: true;
  readonly kustomize?: string;
  readonly selector?: string;
  readonly fieldSelector?: string;
  readonly allNamespaces?: true;
  readonly all?: true;
}

export type Call = Context<SelectionFlags> & { readonly words: readonly string[] };

export function inputsOf(call: Context<SelectionFlags>): Inputs {
  const { file, recursive = false, kustomize: folder } = call.flags;
  const inputs = { paths: file ?? [], recursive, cwd: call.cli.cwd, stdin: () => process.stdin };
  if (folder === undefined) return inputs;
  if (file || recursive) throw refusal("-k cannot go with -f or -R.");
  return { ...inputs, paths: [folder], render: (path) => kustomize(call, path) };
}

function kindsIn(list: string): Kind[] {
  return list.split(",").flatMap((word) => {
    const kind = word === "all" ? RUNNING_KINDS : kindOf(word);
    if (kind) return kind;
    throw refusal(
      `"${word}" is not a kind of resource.`,
      `There are: ${KINDS.map(({ plural }) => plural).join(", ")}.`,
    );
  });
}

/** Reads `pods`, `pod A B`, `cm/a secret/b`, `deploy,rs` and `all`. */
export function wantedIn(words: readonly string[]): Wanted[] {
  const [first = "", ...rest] = words;
  const named = first.includes("/") ? words : rest;
  if (named.length === 0) return kindsIn(first).map((kind) => ({ kind }));
  return named.flatMap((word) => {
    const [kinds = "", name] = (word.includes("/") ? word : `${first.split("/")[0]}/${word}`).split(/\/(.*)/s);
    // An empty name comes from an unset variable, and must not mean all.
    if (!name) throw refusal("An object's name is empty.");
    return kindsIn(kinds).map((kind) => ({ kind, name }));
  });
}

export async function wantedInManifests({ flags }: Context, inputs: Inputs): Promise<Wanted[]> {
  const { objects } = readBundle(await readInputs(inputs));
  return [...byNamespace(objects, flags.projectName)].flatMap(([namespace, own]) =>
    withKinds(own).map(({ kind, name }) => ({ kind, name, namespace })),
  );
}

/** With words, `-f` is a Compose file, as it is for every command. */
export async function selectionOf(call: Call): Promise<Selection> {
  const { words, flags } = call;
  const { selector, fieldSelector, allNamespaces } = flags;
  const inputs = inputsOf(call);
  if (words.length === 0 && inputs.paths.length === 0)
    throw refusal("Name a kind, or manifests with -f.", `There are: ${KINDS.map(({ plural }) => plural).join(", ")}.`);
  if (words.length > 0 && flags.kustomize !== undefined) throw refusal("Name either objects or -k, not both.");
  const wanted = words.length > 0 ? wantedIn(words) : await wantedInManifests(call, inputs);
  if (allNamespaces && wanted.some(({ name }) => name !== undefined))
    throw refusal("-A lists whole kinds, and cannot go with a name.", "Add --field-selector metadata.name=NAME.");
  return {
    wanted,
    labels: selector === undefined ? undefined : parseLabelSelector(selector),
    fields: fieldSelector === undefined ? undefined : parseFieldSelector(fieldSelector),
    allNamespaces,
  };
}

/** For a command that must not take a bare kind for all of that kind. */
export async function explicitSelectionOf(call: Call, verb: string): Promise<Selection> {
  const selection = await selectionOf(call);
  const unnamed = selection.wanted.find(({ name }) => name === undefined);
  const picks = call.flags.all || selection.labels || selection.fields;
  if (unnamed && !picks) throw refusal(`Name the ${unnamed.kind.plural} to ${verb}.`, "Or pick them with -l or --all.");
  if (!unnamed && picks) throw refusal("Objects are picked either by name, or with a selector or --all.");
  return selection;
}

/** The one object of `KIND NAME`, `KIND/NAME` or a manifest, with the context of its namespace. */
export async function oneObject<C extends Call>(call: C): Promise<[C, ObjectRef]> {
  const [one, ...more] = (await selectionOf(call)).wanted;
  if (one?.name === undefined || more.length > 0) throw refusal("Name one object, as KIND NAME or KIND/NAME.");
  return [one.namespace ? inNamespace(call, one.namespace) : call, objectRef(one.kind, one.name)];
}

/** What `NAME`, `pod/NAME` or `KIND/NAME` calls a pod by: its own name, or its workload's. */
export function podName(word: string = ""): string {
  const [prefix = "", name] = word.split(/\/(.*)/s);
  const kind = name ? kindOf(prefix) : undefined;
  return (name && (kind === POD ? name : kind?.manifest?.workloadName?.(name))) || word;
}

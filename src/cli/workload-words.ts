// Reads which workloads a command changes or follows: Compose services, and objects of any kind that runs.

import { get } from "#commands/objects/get";
import { inNamespace, notFound, type Wanted } from "#commands/objects/selection";
import { kindOf } from "#kinds/all";
import { DEPLOYMENT } from "#kinds/workloads/deployment";
import { currentWorkload, gatewayFor, type History, manifestOf } from "#model";
import { withProject } from "#session";
import { namesManifests } from "#sources/kubernetes/files";
import { parseLabelSelector } from "#sources/kubernetes/kubectl/selectors";
import { refusal, unique } from "#util";
import { survey } from "#views/survey";
import { serviceNames } from "./options.ts";
import { type Call, inputsOf, wantedIn, wantedInManifests } from "./words.ts";

const runningKind = (word: string = ""): boolean => Boolean(kindOf(word)?.manifest?.workloadName);

const serviceOf = ({ kind, name = "" }: Wanted): string => kind.manifest?.workloadName?.(name) ?? "";

/** The workloads of the manifests that `-f` or `-k` names, if it is not a Compose file that `-f` names. */
async function inManifests<C extends Call>(call: C): Promise<[C, string[]] | undefined> {
  const { flags, cli, readStdin } = call;
  const [path] = flags.file ?? [];
  if (flags.kustomize === undefined && !(path && (await namesManifests(path, cli.cwd, readStdin)))) return undefined;
  async function* readAgain(): AsyncGenerator<Uint8Array> {
    yield Buffer.from(await readStdin());
  }
  const all = await wantedInManifests(call, { ...inputsOf(call), stdin: readAgain });
  // As in kubectl, only the kinds of this group have rollouts.
  const wanted = all.filter((one) => serviceOf(one) && one.kind.group === "apps");
  const [namespace, ...more] = unique(wanted.map((one) => one.namespace));
  if (!namespace) throw refusal("The manifests have nothing that rolls out.");
  if (more.length > 0) throw refusal(`The manifests are for several namespaces: ${[namespace, ...more].join(", ")}.`);
  return [inNamespace(call, namespace), wanted.map(serviceOf)];
}

async function allOfKind(call: Call, word: string): Promise<string[]> {
  const { selector } = call.flags;
  const labels = selector === undefined ? undefined : parseLabelSelector(selector);
  const found = await get(call, { wanted: wantedIn([word]), labels });
  // A Compose project's one-shots and gateways are listed as deployments, but stand for Jobs and Services.
  const rolling = found.filter(({ kind, item, survey: { session } }) => {
    const workload = currentWorkload(session.store.history.services[serviceOf({ kind, name: item.name })]);
    return workload && (manifestOf(workload) || !(workload.oneShot || gatewayFor(workload)));
  });
  if (rolling.length === 0) throw refusal(`There are no ${kindOf(word)?.plural}${labels ? " with those labels" : ""}.`);
  return rolling.map(({ kind, item }) => serviceOf({ kind, name: item.name }));
}

/** Kinds can share a workload's name, and `statefulset/web` must not reach a Deployment. */
function checked(project: string, { services }: History, wanted: Wanted): string {
  const { kind, name = "" } = wanted;
  if (!serviceOf(wanted)) throw refusal(`The ${kind.plural} have no rollout.`);
  const workload = currentWorkload(services[serviceOf(wanted)]);
  if (workload && (manifestOf(workload)?.kind ?? DEPLOYMENT.name) !== kind.name) throw notFound(project, kind, name);
  return serviceOf(wanted);
}

/**
 * `web`, `KIND NAME`, `KIND/NAME` or manifests, with the context to go on with. With `wholeKinds`, a kind alone stands for
 * all of that kind.
 */
export async function workloadsOf<C extends Call>(call: C, wholeKinds: boolean = false): Promise<[C, string[]]> {
  const { words } = call;
  const inFiles = words.length === 0 && (await inManifests(call));
  if (inFiles) return inFiles;
  const [first = ""] = words;
  const names = serviceNames(words);
  if (call.flags.selector !== undefined && !(words.length === 1 && runningKind(first)))
    throw refusal("-l goes with a kind and no name, as in `deployment -l app=web`.");
  // Most commands name a Compose service or a Deployment, and need no look at the engine for that.
  if (!names.some((name) => name.includes("/")) && !(names.length === words.length && runningKind(first)))
    return [call, names];
  const { session, services } = await withProject(call, "reads", survey);
  const { project, store } = session;
  // A Compose service may be called job or service.
  const hasKind = runningKind(first) && !services.some(({ name }) => name === first);
  if (hasKind && words.length === 1 && !wholeKinds) throw refusal(`Which ${first}? Its name is missing.`);
  if (hasKind && words.length === 1) return [call, await allOfKind(call, first)];
  const qualified = hasKind ? words.slice(1).map((name) => `${first}/${name}`) : words;
  const resolve = (word: string): string[] =>
    word.includes("/") ? wantedIn([word]).map((one) => checked(project, store.history, one)) : [word];
  return [call, qualified.flatMap(resolve)];
}

export async function optionalWorkload<C extends Call>(
  call: C,
  words: readonly string[] = call.words,
): Promise<[C, string | undefined]> {
  const [context, [name, ...more]] = await workloadsOf({ ...call, words });
  if (more.length > 0) throw refusal(`Name one service, not ${[name, ...more].join(", ")}.`);
  return [context, name];
}

export async function oneWorkload<C extends Call>(
  call: C,
  words: readonly string[] = call.words,
): Promise<[C, string]> {
  const [context, name] = await optionalWorkload(call, words);
  if (name === undefined) throw refusal("Name a service.");
  return [context, name];
}

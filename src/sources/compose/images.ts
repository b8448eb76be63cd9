// Gets images onto an engine, by Compose's rules for `pull_policy` and `build`.
import { type DockerCli, type Engine, findImage, runDocker } from "#docker";
import type { DesiredState, Emit, Goal, Image, ImageIdentity, ResourceStep } from "#model";
import { HELD_REPOSITORY, parsePlatform, repositoryOf, shortId } from "#model";
import { allDone, parseDuration, refusal } from "#util";

interface Fetcher {
  readonly cli: DockerCli;
  readonly emit: Emit;
  readonly signal: AbortSignal;
}

/** The digest of what a container of that platform would run. Unlike the ID, it does not cover attestations. */
function manifestFor(image: Image, platform: string | undefined): string | undefined {
  const { architecture = image.Architecture, variant } = parsePlatform(platform);
  const fitting = (image.Manifests ?? []).filter(
    ({ Available, ImageData }) => Available && ImageData?.Platform?.architecture === architecture,
  );
  return (fitting.find(({ ImageData }) => ImageData?.Platform?.variant === variant) ?? fitting[0])?.ID;
}

export function identityOf(image: Image, platform?: string): ImageIdentity & { readonly imageId: string } {
  const manifest = manifestFor(image, platform);
  return { imageId: image.Id, imageAliases: manifest && manifest !== image.Id ? [manifest] : undefined };
}

/** A name of one word could only be one of Docker's official images. */
const isOneWord = (reference: string): boolean => !reference.replace(/^(docker\.io\/)?(library\/)?/, "").includes("/");

/** `name@sha256:…`, unless no registry can have the image. The containerd store gives such a digest to every image. */
export function registryDigest(image: Image | undefined, reference: string): string | undefined {
  // An official image has other platforms, which a pull leaves behind.
  const madeHere = (digest: string): boolean =>
    isOneWord(digest) && Boolean(image?.Manifests?.every(({ Available }) => Available));
  const digests = (image?.RepoDigests ?? []).filter(
    (digest) => !digest.startsWith(`${HELD_REPOSITORY}@`) && !madeHere(digest),
  );
  return digests.find((digest) => repositoryOf(digest) === repositoryOf(reference)) ?? digests[0];
}

export interface ImageTask extends ResourceStep {
  readonly action: "pull" | "build" | "send" | "need";
  readonly goal: Goal;
  /** The cause without its subject, for a sentence about the image. */
  readonly state?: string;
}

const REFRESH: Readonly<Record<string, string>> = { daily: "24h", weekly: "168h", refresh: "0" };

export function newTask(goal: Goal, action: ImageTask["action"], name: string, cause: string): ImageTask {
  return { kind: "image", name, action, cause, goal };
}

export const pullPolicyOf = ({ keepsImage, workload }: Goal, { pull }: DesiredState): string =>
  (keepsImage && pull === "always" ? undefined : pull) ?? workload.definition.pull_policy ?? "missing";

/** What must be done for the goal to have its image. */
export function imageTask(
  goal: Goal,
  found: Image | undefined,
  desired: DesiredState,
  now: number,
): ImageTask | undefined {
  const { image: name, definition } = goal.workload;
  const task = (action: ImageTask["action"], cause: string, reference: string = name): ImageTask =>
    newTask(goal, action, reference, cause);
  const need = (state: string, reference?: string): ImageTask => ({ ...task("need", `it ${state}`, reference), state });
  if (goal.count === 0 || desired.fetched) return undefined;
  if (goal.pinned) {
    if (found || goal.follower) return undefined;
    const { imageDigest, imageId } = goal.pinned;
    const pullable = imageDigest && !(definition.build && isOneWord(imageDigest));
    return pullable
      ? task("pull", "it is no longer on the engine", imageDigest)
      : need("is gone, and no registry is known to have it", `${name} (${shortId(imageId)})`);
  }
  const { architecture } = parsePlatform(definition.platform);
  const present =
    found && (!architecture || found.Architecture === architecture || manifestFor(found, definition.platform));
  const buildable = Boolean(definition.build && desired.build);
  const policy = pullPolicyOf(goal, desired);
  if (buildable && desired.rebuild) return task("build", "--build");
  if (buildable && definition.pull_policy === "build") return task("build", "pull_policy is build");
  const pullable = definition.image !== undefined && policy !== "never";
  if (!present) {
    if (pullable || buildable) return task(pullable ? "pull" : "build", "it is not on the engine");
    return need("is not on the engine, and the pull policy is never");
  }
  if (!pullable) return undefined;
  if (policy === "always") return task("pull", "the pull policy is always");
  const period =
    policy === "refresh"
      ? String(definition.pull_refresh_after ?? "0")
      : (REFRESH[policy] ?? policy.replace(/^every_/, ""));
  const ageMs = now - Date.parse(found.Metadata?.LastTagTime ?? "0001-01-01");
  return ageMs > (parseDuration(period) ?? Infinity) ? task("pull", `the pull policy is ${policy}`) : undefined;
}

/** Pulls for the missing images of `pre_start` hooks and of volumes of type image. */
export async function sideImageTasks(engine: Engine, goals: readonly Goal[]): Promise<ImageTask[]> {
  const tasks: ImageTask[] = [];
  for (const goal of goals.filter(({ count }) => count > 0)) {
    const { pre_start = [], volumes = [] } = goal.workload.definition;
    const names = [
      ...pre_start.map((hook) => hook.image),
      ...volumes.map(({ type, source }) => type === "image" && source),
    ];
    for (const name of names) {
      if (!name || goals.some(({ workload }) => workload.image === name) || (await findImage(engine, name))) continue;
      // The service's own `build` and `platform` say nothing of this image.
      const workload = { ...goal.workload, definition: {} };
      tasks.push(newTask({ ...goal, workload }, "pull", name, "it is not on the engine"));
    }
  }
  return tasks;
}

/** Resolves with the names of the images that it built. `hintFor` says what else could bring one that cannot be had. */
export async function fetchImages(
  host: Fetcher,
  tasks: readonly ImageTask[],
  desired: DesiredState,
  hintFor?: (task: ImageTask) => Promise<string | undefined>,
): Promise<string[]> {
  const builds = tasks.filter((task) => task.action === "build").map((task) => task.goal.workload);
  const isBuilt = (name: string): boolean => builds.some(({ image }) => image === name);
  const lacking = tasks.find(({ action, name, goal }) => action === "need" && (goal.pinned || !isBuilt(name)));
  if (lacking) {
    throw refusal(
      `Service ${lacking.goal.workload.name}: image ${lacking.name} ${lacking.state}. Nothing was changed.`,
      lacking.goal.pinned ? "Load or build that image again, or choose another revision." : await hintFor?.(lacking),
    );
  }
  // An image that one service builds is not pulled for another.
  const pulls = tasks.filter((task) => task.action === "pull" && !isBuilt(task.name));
  const complaints = new Map<string, Promise<string | undefined>>();
  for (const { name, goal } of pulls)
    if (!complaints.has(name)) complaints.set(name, pull(host, name, goal.workload.definition.platform));
  await allDone([...complaints.values()]);

  const failed = [];
  for (const task of pulls) {
    const complaint = await complaints.get(task.name);
    if (complaint === undefined) continue;
    // As in Compose, a service that can be built falls back on that.
    if (task.goal.workload.definition.build && desired.build && !task.goal.pinned) builds.push(task.goal.workload);
    else failed.push({ task, complaint });
  }
  const fatal = failed.find(({ task }) => !isBuilt(task.name));
  if (fatal) {
    throw refusal(
      `Service ${fatal.task.goal.workload.name}: image ${fatal.task.name} could not be pulled. Nothing was changed.\n${fatal.complaint}`,
      await hintFor?.(fatal.task),
    );
  }
  if (builds.length > 0) await desired.build?.(builds.map(({ name }) => name));
  return builds.map(({ image }) => image);
}

/** Resolves with the reason if it fails. The CLI does the pull, since it has the user's credentials. */
async function pull(
  { cli, emit, signal }: Fetcher,
  image: string,
  platform: string | undefined,
): Promise<string | undefined> {
  emit({ type: "progress", text: `pulling ${image}` });
  const flags = platform ? [`--platform=${platform}`] : [];
  const { ok, stderr } = await runDocker(cli, ["pull", "--quiet", ...flags, "--", image], { signal });
  return ok ? undefined : stderr;
}

/** The tasks as the plan shows them, one for each name. */
export const taskSteps = (tasks: readonly ResourceStep[]): ResourceStep[] => [
  ...new Map(tasks.map(({ kind, name, action, cause }) => [name, { kind, name, action, cause }])).values(),
];

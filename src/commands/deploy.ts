import { converge } from "#converge/converge";
import type { Commit, Goal, ProjectPlan, PullPolicy, ServiceRecord, Summary } from "#model";
import { gatewayFor, goalOf, isLive, NAME_FIELDS, statedCount } from "#model";
import type { ChangeFlags, Context, FoundProject, LocalInputs, Session } from "#session";
import {
  appliedNames,
  findOrphans,
  followersOf,
  learnFiles,
  loadFiles,
  takeOver,
  withServers,
  withSession,
} from "#session";
import { buildImages } from "#sources/compose/build";
import { commitIn } from "#sources/compose/commit";
import { projectSettings } from "#sources/compose/settings";
import { type Declared, declaredServices, secretValues, skipCause } from "#sources/compose/workloads";
import { loadWithGateways } from "#traffic/expose/loading";
import { withFreshGateways } from "#traffic/expose/refresh";
import { gatewayName } from "#traffic/gateway/layout";
import { rawSettings } from "#traffic/gateway/settings";
import { checkTemplate, messageOf, refusal, unique } from "#util";
import { pruneProjectImages } from "./prune.ts";

export interface DeployFlags extends ChangeFlags {
  readonly replicas?: number;
  readonly force?: boolean;
  readonly build?: boolean;
  readonly send?: boolean;
  readonly renewAnonVolumes?: boolean;
  readonly pull?: PullPolicy;
  /** False for `--no-deps`. */
  readonly deps?: boolean;
  readonly removeOrphans?: boolean;
  readonly pauseAfter?: number;
  readonly skipDatabases?: boolean;
  readonly pruneImages?: boolean;
  readonly containerNameTemplate?: string;
}

type LoadedProject = Required<FoundProject> & LocalInputs & { readonly commit?: Commit };

export function deploy(context: Context<DeployFlags>, named: readonly string[]): Promise<Summary> {
  const { flags } = context;
  if (flags.replicas !== undefined && named.length === 0) {
    throw refusal("--replicas needs a service name.", "For example: docker orchestrate deploy web --replicas 3");
  }
  if (flags.containerNameTemplate !== undefined)
    checkTemplate(flags.containerNameTemplate, NAME_FIELDS, "--container-name-template");
  const open = async (): Promise<LoadedProject> => {
    const read = await loadWithGateways(context.cli, flags, named, (all) => loadFiles(context, all));
    learnFiles(context.concealer, read);
    for (const text of read.warnings) context.emit({ type: "warning", text });
    const files = await withFreshGateways(read, context.cli, context.emit);
    projectSettings(files.model);
    const [declared, commit] = await Promise.all([declaredServices(files), commitIn(files)]);
    return { project: files.model.name, files, declared, commit, secrets: await secretValues(files, declared) };
  };
  return withSession(context, { writes: true, open }, (session, loaded) => deployFiles(session, loaded, named, flags));
}

/** The services to deploy, and the causes of those that are left alone. Refuses one that cannot be deployed. */
function choose(
  { store, project }: Session,
  declared: LocalInputs["declared"],
  named: readonly string[],
  flags: DeployFlags,
): { chosen: Declared[]; skipped: Record<string, string> } {
  const skipped: Record<string, string> = {};
  const applied = appliedNames(store.history);
  const chosen = select(declared, named, flags.deps !== false).filter(({ workload }) => {
    const { name, definition } = workload;
    const cause = skipCause(workload, Boolean(flags.skipDatabases));
    if (named.includes(name) && (definition.models || definition.provider))
      throw refusal(`Service ${name} cannot be deployed: ${cause}.`, `Start it with \`docker compose up -d ${name}\`.`);
    if (cause) skipped[name] = cause;
    else if (applied.includes(name))
      throw refusal(
        `Service ${name} has the name of a Deployment in namespace ${project}.`,
        "Rename the service, or give the project another name with -p.",
      );
    return !cause;
  });
  return { chosen, skipped };
}

/** `asked` is false for a service that only comes along with those that were named. */
function goalFrom(
  { workload, hooks }: Declared,
  record: ServiceRecord | undefined,
  asked: boolean,
  flags: DeployFlags,
): Omit<Goal, "origin" | "secrets"> {
  const { name, oneShot, definition } = workload;
  const renewsVolumes = flags.renewAnonVolumes && asked;
  if (renewsVolumes && record?.paused)
    throw refusal(`Service ${name} is paused, so its volumes cannot be renewed.`, "Resume it first.");
  return {
    workload,
    hooks,
    renewsVolumes,
    nameTemplate: flags.containerNameTemplate,
    count: (asked && !oneShot ? flags.replicas : undefined) ?? statedCount(definition) ?? record?.scaled ?? 1,
    // A pull could replace a gateway, and so close its port, in a deploy that is meant for its service.
    keepsImage: !asked && Boolean(gatewayFor(workload)),
    force: flags.force && asked && !oneShot ? "--force" : undefined,
    pauseAfter: record && asked ? flags.pauseAfter : undefined,
  };
}

async function deployFiles(
  session: Session,
  loaded: LoadedProject,
  named: readonly string[],
  flags: DeployFlags,
): Promise<Summary> {
  const { store, emit } = session;
  const { files, secrets, commit } = loaded;
  const declared = await withServers(session, loaded.declared);
  const { chosen, skipped } = choose(session, declared, named, flags);
  const withModels = Object.keys(skipped).filter((name) => declared.get(name)?.workload.definition.models);
  await mentionUnstarted(session, withModels);
  const removals = named.length > 0 ? {} : await findOrphans(session, files, flags.removeOrphans ? "all" : "own");
  await takeOver(session, [...chosen.map(({ workload }) => workload.name), ...Object.keys(removals)], declared);

  const goalFor = (service: Declared): Goal => {
    const { name } = service.workload;
    const asked = named.length === 0 || named.includes(name);
    return { ...goalFrom(service, store.history.services[name], asked, flags), secrets, origin: files.origin };
  };
  const skips = ({ workload }: Pick<Declared, "workload">): boolean =>
    Boolean(skipCause(workload, Boolean(flags.skipDatabases)));
  const goals = chosen.map(goalFor);
  const others = dependenciesOf(declared, chosen).filter((service) => !skips(service));
  if (others.length > 0) await mentionOutdated(session, others.map(goalFor));
  const followers = (await followersOf(session, goals, { declared, secrets }, flags.deps !== false))
    .filter(({ workload }) => !Object.hasOwn(removals, workload.name))
    .map((goal) => ({ ...goal, scaleOnly: skips(goal) }));

  const summary = await converge(session, {
    goals: [...goals, ...followers],
    removals,
    skipped,
    check: (plan) => refuseLostVariables(plan, declared),
    pull: flags.pull,
    rebuild: flags.build,
    hooks: projectSettings(files.model).hooks,
    send: flags.send,
    build: (services) => buildImages(session, files, services, Boolean(flags.send)),
    stamp: () => ({ commit }),
    amend: (service, record) => {
      const definition = goalOf({ goals }, service)?.workload.definition;
      return definition && statedCount(definition) !== undefined ? { ...record, scaled: undefined } : record;
    },
  });
  if (!flags.build) mentionUnbuilt(session, goals, summary.plan);
  if (flags.pruneImages && summary.result === "ok")
    await pruneProjectImages(session, files).catch((error) =>
      emit({ type: "warning", text: `Images were not pruned: ${messageOf(error)}` }),
    );
  return summary;
}

/** The named services, their gateways, and the one-shots that they wait for. */
function select(declared: LocalInputs["declared"], named: readonly string[], withOthers: boolean): Declared[] {
  if (named.length === 0) return [...declared.values()];
  const names = new Set(named);
  for (const name of withOthers ? names : []) {
    if (rawSettings(declared.get(name)?.workload.definition)) names.add(gatewayName(name));
    for (const dependency of Object.keys(declared.get(name)?.workload.definition.depends_on ?? {})) {
      if (declared.get(dependency)?.workload.oneShot) names.add(dependency);
    }
  }
  return [...names].flatMap((name) => declared.get(name) ?? []);
}

function dependenciesOf(declared: LocalInputs["declared"], chosen: readonly Declared[]): Declared[] {
  return unique(chosen.flatMap(({ workload }) => Object.keys(workload.definition.depends_on ?? {})))
    .flatMap((name) => declared.get(name) ?? [])
    .filter((service) => !chosen.includes(service) && !service.workload.oneShot);
}

/** A change to the source is no change to the service until its image is built. */
function mentionUnbuilt({ emit }: Session, goals: readonly Goal[], plan: ProjectPlan): void {
  const fresh = plan.resources.filter(({ kind }) => kind === "image").map(({ name }) => name);
  const unbuilt = goals
    .map(({ workload }) => workload)
    .filter(({ image, definition }) => definition.build && !fresh.includes(image))
    .map(({ name }) => name);
  if (unbuilt.length > 0)
    emit({ type: "note", text: `Not built: ${unbuilt.join(", ")}. Add --build to deploy a change to the source.` });
}

/** Only Compose can give a service its models. */
async function mentionUnstarted({ target, emit }: Session, services: readonly string[]): Promise<void> {
  const live = services.length > 0 ? (await target.replicas()).filter(isLive) : [];
  for (const name of services.filter((name) => !live.some(({ service }) => service === name)))
    emit({
      type: "warning",
      text: `${name} does not run, and uses models. Start it with \`docker compose up -d ${name}\`.`,
    });
}

async function mentionOutdated({ target, store, emit }: Session, goals: readonly Goal[]): Promise<void> {
  // A problem with a dependency must not stop this deploy.
  const assessment = await target.assess({ goals, removals: {} }, store.history).catch(() => undefined);
  for (const { service, action } of assessment?.plan.services ?? []) {
    const state = action === "create" ? "is not running" : action === "update" && "is out of date";
    if (state)
      emit({
        type: "note",
        text: `The dependency ${service} ${state}. It is left alone; \`docker orchestrate deploy ${service}\` deploys it.`,
      });
  }
}

/** Compose sets a provider's variables only when it starts the provider itself. */
function refuseLostVariables({ services }: ProjectPlan, declared: LocalInputs["declared"]): void {
  for (const { service } of services.filter(({ action }) => ["create", "update", "scale", "run"].includes(action))) {
    const needs = Object.keys(declared.get(service)?.workload.definition.depends_on ?? {});
    const provided = needs.find((name) => declared.get(name)?.workload.definition.provider);
    if (!provided) continue;
    throw refusal(
      `Service ${service} would start without the variables that the provider of ${provided} gives it. Nothing was changed.`,
      `Start it with \`docker compose up -d ${service}\`, or take ${provided} out of its depends_on if it needs none.`,
    );
  }
}

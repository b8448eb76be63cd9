import type { ComposeModel, FileDefinition, HostHooks, Resources, ServiceDefinition, Workload } from "#model";
import { copiedFiles, isImageReference, MOST_REPLICAS, repositoryOf, statedCount } from "#model";
import { withSensitive } from "#secrets/sensitive";
import { filterEntries, mapValues, omit, refusal } from "#util";
import { type Variables, variables } from "./environment.ts";
import { type Project, uninterpolated } from "./project.ts";
import { mayHideZero, projectSettings, serviceSettings, withoutHostCommands } from "./settings.ts";

/** A service as the files have it. */
export interface Declared {
  readonly workload: Workload;
  readonly hooks: HostHooks;
}

export async function declaredServices(project: Project): Promise<Map<string, Declared>> {
  const { compose } = project;
  const [model, written] = await Promise.all([
    withConfigContents(project),
    Object.values(project.model.services).some(mayHideZero) ? uninterpolated(project) : undefined,
  ]);
  const compatible = /^(1|true)$/i.test(compose.cli.env.COMPOSE_COMPATIBILITY ?? "");
  return new Map(
    Object.keys(model.services).map((name) => {
      const { workload, hooks } = declare(model, name, written, compatible ? "_" : "-");
      return [name, { workload: withSensitive(workload, project.sensitive, project.fromEnvFiles), hooks }];
    }),
  );
}

/** The values of the variables that the given configs or secrets come from. */
function variablesFor({ compose, flags, origin }: Project, files: readonly FileDefinition[]): Promise<Variables> {
  const names = files.flatMap(({ environment }) => environment ?? []);
  return variables(compose.cli, { ...flags, projectDirectory: origin.directory }, names);
}

/** Turns each config that comes from a variable into an inline one. */
async function withConfigContents(project: Project): Promise<ComposeModel> {
  const { model } = project;
  const values = await variablesFor(project, Object.values(model.configs ?? {}));
  const configs = mapValues(model.configs, (config, key) => {
    if (!config.environment) return config;
    const content = values[config.environment];
    if (content === undefined)
      throw refusal(
        `Config ${key} needs the variable ${config.environment}, which is not set.`,
        "The env file of an included project does not count.",
      );
    return content ? { name: config.name, content } : config;
  });
  return { ...model, configs };
}

export function declare(model: ComposeModel, name: string, written?: ComposeModel, separator: string = "-"): Declared {
  if (name in Object.prototype) throw refusal(`A service cannot be named ${name} here.`, "Rename it.");
  const definition = model.services[name] ?? {};
  const settings = serviceSettings(name, definition, written?.services?.[name]);
  if (definition.pull_policy === "build" && !definition.build) {
    throw refusal(`Service ${name}: pull_policy is build, but there is no build section.`);
  }
  if (definition.image && !isImageReference(definition.image))
    throw refusal(`Service ${name}: "${definition.image}" is not an image reference.`);
  if ((statedCount(definition) ?? 0) > MOST_REPLICAS)
    throw refusal(`Service ${name} cannot have ${statedCount(definition)} replicas: the most is ${MOST_REPLICAS}.`);
  const workload: Workload = {
    kind: "Compose",
    name,
    image: definition.image ?? `${model.name}${separator}${name}`,
    definition: withoutHostCommands(omit(definition, "profiles")),
    resources: resourcesOf(definition, model),
    strategy: settings.strategy,
    oneShot: oneShotKind(model, name, settings.oneShot),
    historyLimit: settings.historyLimit ?? projectSettings(model).historyLimit,
    hostHookKeys: Object.values(settings.hooks).map((hook) => hook.key),
  };
  for (const kind of ["networks", "volumes", "configs", "secrets"] as const) {
    const [key] = Object.entries(workload.resources[kind] ?? {}).find(([, resource]) => !resource?.name) ?? [];
    if (key !== undefined)
      throw refusal(`Service ${name}: ${kind}.${key}.name is empty.`, "If a variable gives the name, set it.");
  }
  const [copied] = copiedFiles(workload);
  if (copied && definition.read_only) {
    throw refusal(
      `Service ${name} is read_only, so ${copied.kind} ${copied.source} cannot be copied into it.`,
      "Give it as a file.",
    );
  }
  return { workload, hooks: settings.hooks };
}

function oneShotKind(model: ComposeModel, name: string, stated: boolean | undefined): Workload["oneShot"] {
  if (stated !== undefined) return stated ? "declared" : undefined;
  const awaited = Object.values(model.services).some(
    (other) => other.depends_on?.[name]?.condition === "service_completed_successfully",
  );
  if (awaited) return "declared";
  const { restart, ports, healthcheck } = model.services[name] ?? {};
  const checked = healthcheck && !healthcheck.disable && healthcheck.test?.[0] !== "NONE";
  return restart === "no" && !ports?.length && !checked ? "inferred" : undefined;
}

function resourcesOf(definition: ServiceDefinition, model: Resources): Resources {
  const used = <T>(
    all: Readonly<Record<string, T>> | undefined,
    references: readonly { source?: string }[] = [],
  ): Record<string, T> => filterEntries(all, (key) => references.some(({ source }) => source === key));
  return {
    networks: filterEntries(model.networks, (key) => key in (definition.networks ?? {})),
    volumes: used(model.volumes, definition.volumes),
    configs: used(model.configs, definition.configs),
    secrets: used(model.secrets, definition.secrets),
  };
}

/** The values of the secrets that the services take from the environment, by key, as far as they are set. */
export async function secretValues(
  project: Project,
  declared: ReadonlyMap<string, Declared>,
): Promise<Record<string, string>> {
  const wanted = [...declared.values()]
    .flatMap(({ workload }) => Object.entries(workload.resources.secrets ?? {}))
    .flatMap(([key, { environment }]) => (environment ? [{ key, environment }] : []));
  const values = await variablesFor(project, wanted);
  return Object.fromEntries(
    wanted.flatMap(({ key, environment }) => (values[environment] === undefined ? [] : [[key, values[environment]]])),
  );
}

const SKIP_LABEL = "com.dokku.orchestrate/skip";

const DATABASES = new Set([
  ...["couchdb", "elasticsearch", "mariadb", "memcached", "mongo", "mysql", "nats", "postgres", "rabbitmq", "redis"],
  ...["rethinkdb", "solr", "clickhouse/clickhouse-server", "dokku/docker-grafana-graphite", "fanout/pushpin"],
  ...["getmeili/meilisearch", "omnisci/core-os-cpu", "typesense/typesense"],
]);

/** Why a deploy leaves the service alone, if it does. */
export function skipCause({ definition, image }: Workload, skipDatabases: boolean): string | undefined {
  if (definition.labels?.[SKIP_LABEL] === "true") return `it has the label ${SKIP_LABEL}`;
  if (definition.provider) return "a provider manages it";
  if (definition.models) return "it uses models";
  if (definition["x-cron"]) return "it has x-cron, and docker orchestrate does not run schedules";
  return skipDatabases && DATABASES.has(repositoryOf(image))
    ? "it is a database, and --skip-databases is set"
    : undefined;
}

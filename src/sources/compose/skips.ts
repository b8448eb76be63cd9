import { repositoryOf, type Workload } from "#model";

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

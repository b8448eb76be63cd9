// The configurations in which `expose` looks for callers: the project's files, and the proxies that run.
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { type Engine, listContainers, toForeign } from "#docker";
import { COMPOSE_LABEL, type ComposeModel } from "#model";
import { proxyIn } from "../proxies/all.ts";
import { LARGEST_CONFIG_BYTES } from "../proxies/proxy.ts";
import { networksOf } from "./gateway-file.ts";
import type { Configuration } from "./input.ts";
import { proxyOf } from "./wiring.ts";

const MOST_FILES = 500;
/** Where a proxy's configuration is mounted, as opposed to the site that it serves or its certificates. */
const CONFIG_TARGET = /^\/etc\/(?!ssl|letsencrypt)|conf|Caddyfile|dynamic|traefik|rules|\.(ya?ml|toml|json|template)$/i;

/** Anything that cannot be read is left out. */
async function textsAt(path: string): Promise<string[]> {
  const folder = (await stat(path).catch(() => undefined))?.isDirectory();
  const names = folder ? (await readdir(path, { recursive: true }).catch(() => [])).slice(0, MOST_FILES) : [""];
  const read = async (file: string): Promise<string[]> => {
    const found = await stat(file);
    return found.isFile() && found.size <= LARGEST_CONFIG_BYTES ? [await readFile(file, "utf8")] : [];
  };
  return (await Promise.all(names.map((name) => read(join(path, name)).catch(() => [])))).flat();
}

async function inFiles({ services, configs }: ComposeModel): Promise<Configuration[]> {
  const found = Object.entries(services).map(async ([name, definition]) => {
    const proxy = proxyOf(name, definition);
    const paths = [
      ...(definition.volumes ?? []).flatMap(({ type, source, target }) =>
        type === "bind" && (proxy ? CONFIG_TARGET : /\/(nginx|caddy|traefik)\b|Caddyfile$/).test(target)
          ? (source ?? [])
          : [],
      ),
      ...(definition.configs ?? []).flatMap(({ source }) => configs?.[source]?.file ?? []),
    ];
    const text = (await Promise.all(paths.map(textsAt))).flat().join("\n");
    return {
      name,
      text,
      proxy: proxyIn({ command: (definition.volumes ?? []).map(({ target }) => target).join(" ") })?.name,
    };
  });
  return Promise.all(found);
}

/** A built image has its configuration inside, and another project's files are not ours to read. */
async function inContainers(engine: Engine, model: ComposeModel, service: string): Promise<Configuration[]> {
  const networks = networksOf(model.services[service] ?? {}).map((key) => model.networks?.[key]?.name ?? key);
  const near = (await listContainers(engine))
    .map(toForeign)
    .filter((one) => one.live && networks.some((name) => one.networks[name]));
  const found = near.map(async (container): Promise<Configuration[]> => {
    const proxy = proxyIn(container);
    if (!proxy) return [];
    const foreign = container.project !== model.name;
    const name = foreign ? container.name : (container.labels[COMPOSE_LABEL.service] ?? "");
    return [{ name, foreign, proxy: proxy.name, text: await proxy.configuration(engine, container) }];
  });
  return (await Promise.all(found)).flat();
}

export const configurationsNear = async (
  engine: Engine,
  model: ComposeModel,
  service: string,
): Promise<Configuration[]> => (await Promise.all([inFiles(model), inContainers(engine, model, service)])).flat();

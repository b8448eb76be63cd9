// A deploy generates each gateway anew, so that a changed setting or a newer release needs no other step. It writes no
// file of the project's: that would stop the next `git pull`.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { DockerCli } from "#docker";
import { type ComposeModel, type Emit, LABEL } from "#model";
import { admissionKey, upgradeStep } from "#plan/admission";
import { definitionSecrets } from "#secrets/sensitive";
import type { Project } from "#sources/compose/project";
import { mapValues, messageOf, refusal } from "#util";
import { gatewayName, OWN_PORT } from "../gateway/layout.ts";
import { rawSettings, readSettings, SETTINGS_KEY } from "../gateway/settings.ts";
import { mergedSettingsNotes, valueAt, writtenIn } from "./edit.ts";
import { deployedConfiguration, fileName, gatewayFile, generatedState, networksOf } from "./gateway-file.ts";
import { loadWith, STAND_IN_IMAGE } from "./loading.ts";

export const secretsOf = ({ model, sensitive }: Project, service: string): string[] => [
  ...sensitive,
  ...definitionSecrets(model.services[service] ?? {}),
];

function checkWired({ services }: ComposeModel, service: string): void {
  const [definition = {}, name, key] = [services[service], gatewayName(service), admissionKey(service)];
  const networks = networksOf(definition);
  readSettings(service, definition);
  if (!services[name] || !networks.includes(key))
    throw refusal(
      `Service ${service} has ${SETTINGS_KEY}, but ${services[name] ? `is not on the network ${key}` : "no gateway"}.`,
      `Run \`docker orchestrate expose ${service}\`.`,
    );
  if (networks.length === 1)
    throw refusal(
      `Service ${service} needs another network than ${key}, which it joins only once it is ready.`,
      "Add default to its networks.",
    );
}

function checkCarried({ services }: ComposeModel, service: string): void {
  const { modes } = readSettings(service, services[service] ?? {});
  const name = gatewayName(service);
  const port = services[name]?.ports?.find(({ target }) => !modes.has(target) && target !== OWN_PORT.tls);
  const bound = new RegExp(String.raw`\bbind \S*:${port?.target}\b`).test(
    JSON.stringify(rawSettings(services[service])),
  );
  if (port && !bound)
    throw refusal(
      `${name} publishes port ${port.target}, which it does not carry.`,
      `Add it to ${SETTINGS_KEY}.expose of ${service}.`,
    );
}

interface Regenerated {
  /** The text of a file that takes the place of the generated one, if that will not do. */
  readonly file?: string;
  /** HAProxy's configuration, if it is not the file's. */
  readonly configuration?: string;
}

async function regenerate(
  project: Project,
  texts: readonly string[],
  service: string,
  emit: Emit,
): Promise<Regenerated> {
  const { model, origin } = project;
  const name = fileName(service);
  const generated = await readFile(join(origin.directory, name), "utf8").catch(() => undefined);
  if (generated === undefined || generatedState(generated) === "edited" || texts.length === 0) {
    const why =
      generated === undefined || texts.length === 0 ? "is not among the files on this machine" : "has been edited";
    emit({
      type: "warning",
      text: `${name} ${why}, so it is used as it is. It follows neither ${SETTINGS_KEY} nor new releases.`,
    });
    return {};
  }
  const swarm = valueAt(generated, "services", gatewayName(service), "deploy", "mode") === "global";
  const input = { model, service, swarm, secrets: secretsOf(project, service), ...writtenIn(texts, service) };
  const merged = mergedSettingsNotes(texts, service);
  const stale = generatedState(generated, gatewayFile(input)) !== "current";
  const text = `${name} is out of date, which only plain Compose notices. \`docker orchestrate expose ${service}\` rewrites it.`;
  if (stale) emit({ type: "note", text });
  for (const text of merged) emit({ type: "warning", text });
  const fits = !stale && merged.length === 0 && model.services[gatewayName(service)]?.image !== STAND_IN_IMAGE;
  const used = fits ? input : { ...input, written: undefined };
  return {
    file: fits ? undefined : gatewayFile(used, true),
    configuration: swarm ? undefined : deployedConfiguration(used),
  };
}

export async function withFreshGateways(
  project: Project & { readonly named: readonly string[] },
  cli: DockerCli,
  emit: Emit,
): Promise<Project> {
  const { model, origin } = project;
  for (const [name, { labels, networks = {} }] of Object.entries(model.services)) {
    const service = labels?.[LABEL.gatewayFor];
    if (!service || !model.services[service]) continue;
    if (!(admissionKey(service) in networks))
      emit({ type: "warning", text: `The gateway ${name} is of an earlier release. ${upgradeStep(service)}` });
    else if (!rawSettings(model.services[service]))
      throw refusal(
        `${name} is generated from ${SETTINGS_KEY} of service ${service}, which has none.`,
        `Put it back, or remove ${fileName(service)} from include.`,
      );
  }
  const services = Object.keys(model.services).filter((service) => rawSettings(model.services[service]) !== undefined);
  if (services.length === 0) return project;
  for (const service of services) checkWired(model, service);
  const local = origin.files.every((path) => path.startsWith("/"));
  const texts = local ? await Promise.all(origin.files.map((path) => readFile(path, "utf8"))) : [];
  const fresh = await Promise.all(services.map((service) => regenerate(project, texts, service, emit)));
  const files = new Map(
    services.flatMap((service, index) => (fresh[index]?.file ? [[service, fresh[index].file] as const] : [])),
  );
  const reread = (): Promise<Project> =>
    loadWith(cli, project, project.named, files).catch((error) => {
      throw refusal(
        `The gateway that ${SETTINGS_KEY} of ${[...files.keys()].join(", ")} describes is not valid. ${messageOf(error)}`,
      );
    });
  const refreshed = files.size > 0 ? await reread() : project;
  for (const service of services) checkCarried(refreshed.model, service);
  const configs = mapValues(refreshed.model.configs, (config, key) => {
    const content = fresh[services.findIndex((service) => gatewayName(service) === key)]?.configuration;
    return content ? { ...config, content } : config;
  });
  return { ...refreshed, model: { ...refreshed.model, configs } };
}

// Has Compose read a project whose generated files may be out of date, and so no longer fit the rest of it.

import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { DockerCli } from "#docker";
import { LABEL } from "#model";
import { admissionKey } from "#plan/admission";
import { plainText } from "#sources/compose/environment";
import { allServices, loadProject, locateFiles, type Project, type ProjectFlags } from "#sources/compose/project";
import { messageOf, refusal } from "#util";
import { gatewayName } from "../gateway/layout.ts";
import { fileName, generatedState, withChecksum } from "./gateway-file.ts";

/** Stands in for a gateway until that has been generated anew. */
export const STAND_IN_IMAGE = "gateway-to-be-generated";

/** Reads the project with `texts` as a further file, right after the last that includes a gateway of `services`. */
export async function loadWith(
  cli: DockerCli,
  { flags, origin }: Pick<Project, "flags" | "origin">,
  named: readonly string[],
  texts: ReadonlyMap<string, string>,
): Promise<Project> {
  const own = await Promise.all(origin.files.map((path) => plainText(path)));
  const last = own.findLastIndex((text) => [...texts.keys()].some((service) => text.includes(fileName(service))));
  const file = origin.files.toSpliced(Math.max(last, 0) + 1, 0, "-");
  const project = await loadProject(cli, { ...flags, file }, named, [...texts.values()].join("---\n"));
  return { ...project, flags, origin };
}

const standInService = (service: string): object => ({
  image: STAND_IN_IMAGE,
  labels: { [LABEL.gatewayFor]: service },
  networks: [admissionKey(service)],
});

const standIn = (service: string): string =>
  `services:\n  ${JSON.stringify(gatewayName(service))}: !override ${JSON.stringify(standInService(service))}\n`;

/** Compose cannot read a project whose included file is gone, so a stand-in is there for as long as `work` takes. */
export async function withGeneratedFile<T>(
  cli: DockerCli,
  flags: ProjectFlags,
  service: string,
  work: () => Promise<T>,
): Promise<T> {
  const { directory, files } = await locateFiles(cli, flags);
  const path = join(directory, fileName(service));
  const included = (await Promise.all(files.map((file) => plainText(file)))).some((text) =>
    text.includes(fileName(service)),
  );
  if (!included || existsSync(path)) return work();
  const data = {
    services: { [gatewayName(service)]: standInService(service) },
    networks: { [admissionKey(service)]: {} },
  };
  const text = JSON.stringify(withChecksum(data));
  await writeFile(path, text, { flag: "wx" });
  try {
    return await work();
  } finally {
    if ((await plainText(path)) === text) await rm(path);
  }
}

/** A generated file may name a network or a secret that the user has removed since. */
async function loadDespite(
  error: unknown,
  cli: DockerCli,
  flags: ProjectFlags,
  named: readonly string[],
  texts: ReadonlyMap<string, string>,
): Promise<Project> {
  const origin = await locateFiles(cli, flags);
  const missing = /compose\.([\w.-]+)-gateway\.yaml: no such file/.exec(messageOf(error))?.[1];
  if (missing) throw refusal(messageOf(error), `\`docker orchestrate expose ${missing}\` generates it again.`);
  const service = /service "([^"]+)-gateway" refers to undefined/.exec(messageOf(error))?.[1];
  if (!service || texts.has(service) || origin.files.includes("-")) throw error;
  if (generatedState(await plainText(join(origin.directory, fileName(service)))) === "edited") throw error;
  const more = new Map([...texts, [service, standIn(service)]]);
  return loadWith(cli, { flags, origin }, named, more).catch((next) => loadDespite(next, cli, flags, named, more));
}

/** `load` reads the files as they are. The result's `named` has the gateways that only the named services' profiles enable. */
export async function loadWithGateways(
  cli: DockerCli,
  flags: ProjectFlags,
  named: readonly string[],
  load: (named: readonly string[]) => Promise<Project>,
): Promise<Project & { readonly named: readonly string[] }> {
  const project = await load(named).catch((error) => loadDespite(error, cli, flags, named, new Map()));
  const { model, origin } = project;
  const hidden = Object.entries(model.services)
    .filter(([service, { profiles }]) => profiles && !model.services[gatewayName(service)])
    .filter(([service]) => existsSync(join(origin.directory, fileName(service))))
    .map(([service]) => gatewayName(service));
  const known = hidden.length > 0 ? await allServices(project.compose) : [];
  const more = hidden.filter((name) => known.includes(name));
  return more.length > 0 ? loadWithGateways(cli, flags, [...named, ...more], load) : { ...project, named };
}

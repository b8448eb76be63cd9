// Plans the edit that puts a gateway in front of a service, or brings one up to date.

import { join, relative } from "node:path";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { Scalar } from "yaml";
import { admissionKey } from "#plan/admission";
import { omit, refusal, same, unique } from "#util";
import { EDGE_PORTS } from "../edge/layout.ts";
import { gatewayName } from "../gateway/layout.ts";
import { parsePort, type RawSettings, rawSettings, SETTINGS_KEY } from "../gateway/settings.ts";
import { TRAEFIK } from "../proxies/traefik.ts";
import { instructions } from "./by-hand.ts";
import { domainNotes, dropEdgePorts, withoutEdgePorts } from "./domains.ts";
import type { Written } from "./edit.ts";
import {
  addTo,
  assertAllWritten,
  defines,
  editOverride,
  listOf,
  mergedSettingsNotes,
  readWritten,
  removeWritten,
  valueAt,
  withInclude,
  withSettings,
  withTopLevel,
  writtenIn,
  writtenTargets,
} from "./edit.ts";
import type { Exposure } from "./exposure.ts";
import {
  addedPorts,
  declaredSecrets,
  exposureOf,
  filledLists,
  healthNotes,
  modesOf,
  proxyDefaults,
  settingChanges,
} from "./exposure.ts";
import { asList, escapeVariables, fileName, gatewayFile, generatedState, networksOf } from "./gateway-file.ts";
import type { ExposeInput, ExposePlan, FileChange } from "./input.ts";
import { type Upgrade, upgraded } from "./upgrade.ts";
import { newlineOf, parseYaml, removeEntry, Uneditable } from "./yaml-splice.ts";

/** Throws a Problem when the service cannot have a gateway. */
export function planExpose(input: ExposeInput): ExposePlan {
  const exposure = exposureOf(input);
  const { service, generated, options, found, wiring, outdated } = exposure;
  const unknown = [...exposure.modes].flatMap(([port, mode]) => (mode ? [] : port));
  if (unknown.length > 0) return { kind: "needs-mode", targets: unknown };
  if (generated !== undefined && !outdated && !options?.force && generatedState(generated) === "edited") {
    throw refusal(
      `${fileName(service)} has been edited, and would be overwritten.`,
      `Say under ${SETTINGS_KEY} of ${service} what is to stay, and run this again with --force.`,
    );
  }
  const notes = [...found.flatMap(({ notes = [] }) => notes), ...wiring.notes];
  try {
    const edit = editFiles(exposure);
    const files = edit.files.filter(({ before, after }) => before !== after);
    if (files.length === 0)
      return { kind: "already-exposed", gateway: gatewayName(service), notes: [...notes, ...edit.notes] };
    const own = files.filter((file) => file !== edit.files.at(-1));
    return {
      kind: "edit",
      files,
      notes: [...notes, ...edit.notes],
      diff: own.map((file) => diffOf(file, input.directory)).join(""),
    };
  } catch (error) {
    if (!(error instanceof Uneditable)) throw error;
    const movesNothing = !exposure.definition.ports?.length && found.length === 0 && !outdated;
    if (rawSettings(exposure.definition) && movesNothing && same(settingChanges(exposure, modesOf(exposure), []), {}))
      return afterHandEdit(exposure, notes);
    const reason = `The Compose file cannot be edited safely: ${error.message}.`;
    return { kind: "by-hand", reason, paste: instructions(exposure), notes };
  }
}

/** The user has written the settings into a file that we cannot edit, so only the generated one is left to us. */
function afterHandEdit(exposure: Exposure, notes: readonly string[]): ExposePlan {
  const { service, model, definition, files } = exposure;
  const file = generatedFile(
    exposure,
    files.map(({ text }) => text),
    exposure.had,
  );
  const steps = [
    ...(networksOf(definition).includes(admissionKey(service))
      ? []
      : [`Add ${admissionKey(service)} to the networks of ${service}, beside those that it has.`]),
    ...(model.services[gatewayName(service)] ? [] : [`Add to your Compose file:  include: [${fileName(service)}]`]),
  ];
  if (file.before === file.after)
    return { kind: "already-exposed", gateway: gatewayName(service), notes: [...notes, ...steps] };
  return { kind: "edit", files: [file], diff: "", notes: [...notes, ...steps] };
}

/** `texts` are the user's files, and `settings` what Compose will make of those in them. */
function generatedFile(exposure: Exposure, texts: readonly string[], settings: RawSettings): FileChange {
  const { model, service, definition, generated, directory, secrets = [] } = exposure;
  const services = { ...model.services, [service]: { ...definition, [SETTINGS_KEY]: settings } };
  const text = gatewayFile({ ...exposure, secrets, model: { ...model, services }, ...writtenIn(texts, service) });
  const current = generated !== undefined && generatedState(generated, text) === "current";
  const after = current ? generated : text.replaceAll("\n", newlineOf(texts[0] ?? ""));
  return { path: join(directory, fileName(service)), before: generated, after };
}

const quoted = (text: string): Scalar<string> => Object.assign(new Scalar(text), { type: Scalar.QUOTE_DOUBLE });

/** A label that names the service as its upstream would lead past the gateway that has it. */
function aimedAtGateway(label: Scalar<string>, service: string): Scalar<string> {
  const host = new RegExp(String.raw`(?<=[=\s]|://)${service.replaceAll(".", "\\.")}(?=:\d)`, "g");
  return Object.assign(label, { value: label.value.replace(host, gatewayName(service)) });
}

/** The first file that defines the service gets the settings, and joins it to the gateway's network. */
function editBase(exposure: Exposure, text: string, written: Written, changes: RawSettings): string {
  const { service, definition, marks, found, outdated, generated } = exposure;
  const old = outdated ? oldFile(exposure, generated) : undefined;
  const moved = filledLists({
    ports: [...(written.ports?.items ?? []), ...addedPorts(exposure).map(quoted)],
    labels: [...proxyDefaults(exposure, "labels"), ...written.labels.map((label) => aimedAtGateway(label, service))],
    environment: [...proxyDefaults(exposure, "environment"), ...written.environment],
  });
  let edited = withSettings(text, service, omit(old?.settings ?? {}, "mode"));
  edited = withSettings(edited, service, {
    ...omit(moved, "labels", "environment"),
    ...changes,
    ...omit(moved, "ports"),
  });
  edited = removeWritten(edited, service, marks);
  if (found.some(({ proxy }) => proxy === TRAEFIK.name))
    edited = addTo(edited, service, "labels", ["traefik.enable=false"], { "traefik.enable": "false" });
  const [key, networks] = [admissionKey(service), networksOf(definition)];
  if (!networks.includes(key)) {
    const inherits = !networks.includes("default") && valueAt(text, "services", service, "extends");
    edited = addTo(
      edited,
      service,
      "networks",
      [key],
      { [key]: {} },
      listOf(inherits ? [key] : ["default", key], { flow: true }),
    );
  }
  for (const [section, entries] of Object.entries(old?.topLevel ?? {})) edited = withTopLevel(edited, section, entries);
  for (const { name, file } of declaredSecrets(exposure)) edited = withSecret(edited, name, file);
  if (exposure.domainPort) edited = dropEdgePorts(edited, service);
  return edited;
}

function withSecret(text: string, name: string, file: string): string {
  const had = valueAt(text, "secrets", name, "file");
  if (had === file) return text;
  return withTopLevel(had ? removeEntry(text, ["secrets", name]) : text, "secrets", {
    [name]: { file: escapeVariables(file) },
  });
}

function oldFile({ service, definition }: Exposure, text: string | undefined): Upgrade {
  if (text === undefined || !defines(text, gatewayName(service)))
    throw new Uneditable(`the gateway is not in ${fileName(service)}`);
  return upgraded(parseYaml(text).toJS(), service, networksOf(definition));
}

function editFiles(exposure: Exposure): { files: FileChange[]; notes: string[] } {
  const { model, service, files, definition, marks, wiring, generated, options } = exposure;
  const sources = files.map((file) => ({ ...file, written: readWritten(file.text, service, marks) }));
  assertAllWritten(
    sources.map(({ written }) => written),
    service,
    definition,
    marks,
  );
  const base = sources.find(({ text }) => defines(text, service)) ?? sources[0];
  if (!base) throw new Uneditable("it is not a file");

  // A port that an override file resets is still published where that file is not used.
  const everywhere = sources.flatMap(({ written }) => writtenTargets(written));
  const modes = modesOf(exposure, everywhere);
  const old = exposure.outdated ? [oldFile(exposure, generated).settings.ports ?? []].flat() : [];
  const kept = (written: Written): Written => (exposure.domainPort ? withoutEdgePorts(written) : written);
  const own = [
    ...writtenTargets(kept(base.written)),
    ...[...old, ...addedPorts(exposure)].flatMap((entry) => parsePort(String(entry).replace(/.*:/, ""))?.targets),
  ];
  const changes = settingChanges(exposure, modes, own);
  const texts = sources.map((source) =>
    source === base
      ? editBase(exposure, source.text, kept(source.written), changes)
      : editOverride(source.text, service, kept(source.written), marks),
  );
  const at = sources.indexOf(base);
  if (!model.services[gatewayName(service)]) texts[at] = withInclude(texts[at] ?? "", fileName(service));
  const notes = Object.entries(wiring.links).map(([caller, links]) => link(texts, at, caller, links));

  const joinsDefault =
    !networksOf(definition).includes("default") &&
    asList(valueAt(texts[at] ?? "", "services", service, "networks")).includes("default");
  if (joinsDefault)
    notes.push(
      `${service} now joins the network default, as it does without your override file. Take that out if it should not.`,
    );

  const stated = [...[exposure.had.ports ?? []].flat(), ...(definition.ports ?? []), ...addedPorts(exposure)];
  const ports = stated.filter(
    (entry) => !exposure.domainPort || !EDGE_PORTS.includes(Number(parsePort(entry)?.published)),
  );
  if (options?.domains) notes.push(...domainNotes(service, stated, ports));
  const settings = {
    ...exposure.had,
    ...changes,
    ports,
    expose: [...modes.keys()],
    domains: exposure.domainPort && [exposure.had.domains ?? [], changes.domains ?? []].flat(),
    trusted_proxies: unique([exposure.had.trusted_proxies ?? [], options?.trustedProxies ?? []].flat()),
  };
  const file = generatedFile(exposure, texts, settings);
  return {
    files: [...sources.map(({ path, text }, index) => ({ path, before: text, after: texts[index] ?? text })), file],
    notes: [...notes, ...mergedSettingsNotes(texts, service), ...healthNotes(exposure, file.after)],
  };
}

/** Changes the first of the texts from `from` on that defines the caller, and says what came of it. */
function link(texts: string[], from: number, caller: string, links: readonly string[]): string {
  const at = texts.findIndex((text, index) => index >= from && defines(text, caller));
  const names = links.map((entry) => entry.split(":")[1]).join(", ");
  try {
    texts[at] = addTo(texts[at] ?? "", caller, "links", links, {});
    return `In ${caller}, ${names} now stands for the gateway, on every port.`;
  } catch (error) {
    if (!(error instanceof Uneditable)) throw error;
    return `${caller} must reach the gateway: give it "links: [${links.join(", ")}]".`;
  }
}

function diffOf({ path, before, after }: FileChange, directory: string): string {
  const name = relative(directory, path);
  return createTwoFilesPatch(`a/${name}`, `b/${name}`, before ?? "", after, undefined, undefined, {
    // The lines around a change may hold any secret.
    context: 0,
    headerOptions: FILE_HEADERS_ONLY,
  });
}

import { join, relative } from "node:path";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { type ComposeModel, LABEL, type Labels, type ServiceDefinition } from "#model";
import { refusal, unique } from "#util";
import type { Mode } from "../gateway/configuration.ts";
import { gatewayName } from "../gateway/layout.ts";
import { defineGateway, type Gateway, type GatewayPort } from "../gateway/service.ts";
import {
  assertAllWritten,
  defines,
  editBase,
  editOverride,
  gatewayLink,
  linkToGateway,
  readWritten,
  writtenTargets,
} from "./edit.ts";
import { gatewayFile } from "./gateway-file.ts";
import { type MountedText, type NginxClients, networksOf, nginxClients } from "./nginx-clients.ts";
import { type TraefikRouting, traefikRouting } from "./traefik-labels.ts";
import { newlineOf, parseYaml, Uneditable } from "./yaml-splice.ts";

export interface ExposeInput {
  /** With the service's profiles enabled. */
  readonly model: ComposeModel;
  /** In the order in which Compose merges them, with absolute paths. */
  readonly files: readonly { readonly path: string; readonly text: string }[];
  readonly directory: string;
  readonly service: string;
  /** The project runs on a Swarm, where each node gets a gateway. */
  readonly swarm?: boolean;
  readonly options?: {
    readonly image?: string;
    /** From --port. One with no `published` is for other containers only. */
    readonly ports?: readonly { readonly target: number; readonly published?: string }[];
    /** By target port. */
    readonly modes?: Readonly<Record<number, Mode>>;
    /** For the ports that `modes` leaves out. */
    readonly mode?: Mode;
  };
  /** The TCP ports that the service's image exposes. With no port label, Traefik takes the lowest. */
  readonly imagePorts?: readonly number[];
  /** Configuration that is mounted into the project's nginx services. */
  readonly mounted?: readonly MountedText[];
}

export interface FileChange {
  readonly path: string;
  /** Undefined for a file that must not exist yet. */
  readonly before: string | undefined;
  readonly after: string;
}

export type ExposePlan =
  | {
      readonly kind: "edit";
      readonly files: readonly FileChange[];
      readonly notes: readonly string[];
      readonly diff: string;
    }
  | { readonly kind: "already-exposed"; readonly gateway: string }
  /** Find out whether these ports speak HTTP, and plan again. */
  | { readonly kind: "needs-mode"; readonly targets: readonly number[] }
  | { readonly kind: "by-hand"; readonly reason: string; readonly paste: string; readonly notes: readonly string[] };

/** The input, with what reaches the service today. All of that must reach the gateway instead. */
interface Exposure extends ExposeInput {
  readonly definition: ServiceDefinition;
  readonly traefik: TraefikRouting | undefined;
  readonly nginx: NginxClients;
  readonly modes: ReadonlyMap<number, Mode>;
}

/** Plans the edit that puts a gateway in front of a service. Throws a Problem when it cannot have one. */
export function planExpose(input: ExposeInput): ExposePlan {
  const { model, service, options = {} } = input;
  const existing = Object.entries(model.services).find(([, { labels }]) => labels?.[LABEL.gatewayFor] === service);
  if (existing) return { kind: "already-exposed", gateway: existing[0] };
  const definition = exposable(model, service);

  const traefik = traefikRouting(model, service, portThatTraefikPicks(definition, input));
  const nginx = nginxClients(model, service, input.mounted ?? []);
  const listed = [...(definition.ports ?? []), ...(options.ports ?? [])].map(({ target }) => target);
  const targets = unique([...listed, ...(traefik?.modes.keys() ?? []), ...nginx.ports]);
  if (targets.length === 0) throw refusal(`${service} publishes no port.`, "Name one with --port [HOST:]TARGET.");
  const modes = new Map<number, Mode>();
  for (const target of targets) {
    const mode = options.modes?.[target] ?? options.mode ?? traefik?.modes.get(target);
    if (mode) modes.set(target, mode);
  }
  if (modes.size < targets.length) return { kind: "needs-mode", targets: targets.filter((port) => !modes.has(port)) };

  const exposure = { ...input, definition, traefik, nginx, modes };
  const notes = [...(traefik?.notes ?? []), ...nginx.notes];
  try {
    const edit = editFiles(exposure);
    const diff = edit.files.map((file) => diffOf(file, input.directory)).join("");
    return { kind: "edit", files: edit.files, notes: [...notes, ...edit.notes], diff };
  } catch (error) {
    if (!(error instanceof Uneditable)) throw error;
    const reason = `The Compose file cannot be edited safely: ${error.message}.`;
    return { kind: "by-hand", reason, paste: instructions(exposure), notes };
  }
}

function exposable(model: ComposeModel, service: string): ServiceDefinition {
  const definition = model.services[service];
  const name = gatewayName(service);
  const services = Object.keys(model.services).join(", ");
  if (!definition) throw refusal(`There is no service named ${service}.`, `The services are: ${services}.`);
  if (definition.labels?.[LABEL.gatewayFor]) throw refusal(`${service} is a gateway itself.`);
  if (model.services[name] || model.configs?.[name] || model.configs?.[`${name}-script`]) {
    throw refusal(`The project already has a service or config named ${name}.`, "Rename it, and run this again.");
  }
  if (definition.network_mode) {
    throw refusal(
      `${service} has network_mode: ${definition.network_mode}, so a gateway cannot find its replicas.`,
      "Remove network_mode, and publish its ports with ports: instead.",
    );
  }
  const other = definition.ports?.find(({ protocol = "tcp" }) => protocol !== "tcp");
  if (other) {
    throw refusal(
      `${service} publishes port ${other.target} over ${other.protocol?.toUpperCase()}, and a gateway carries only TCP and HTTP.`,
      "Remove that port, or keep the service as it is: a deploy then stops it before it starts the new one.",
    );
  }
  return definition;
}

function portThatTraefikPicks({ ports = [], expose }: ServiceDefinition, input: ExposeInput): number | undefined {
  const exposed = (Array.isArray(expose) ? expose : []).map((port) => Number.parseInt(String(port), 10));
  const known = [...ports.map(({ target }) => target), ...exposed, ...(input.imagePorts ?? [])];
  return known.length > 0 ? Math.min(...known) : input.options?.ports?.[0]?.target;
}

const fileName = (service: string): string => `compose.${gatewayName(service)}.yaml`;

const withoutLinks = (proxy: string, service: string): string =>
  `Swarm has no links: in the configuration of ${proxy}, replace the host ${service} with ${gatewayName(service)}.`;

function editFiles(input: Exposure): { files: FileChange[]; notes: string[] } {
  const { model, service, files, definition, traefik, nginx } = input;
  const sources = files.map((file) => ({ ...file, written: readWritten(file.text, service, traefik !== undefined) }));
  const written = sources.map((source) => source.written);
  assertAllWritten(written, service, { ports: definition.ports ?? [], labelKeys: Object.keys(traefik?.labels ?? {}) });
  const base = sources.find(({ text }) => defines(text, service)) ?? sources[0];
  if (!base) throw new Uneditable("it is not a file");

  const notes: string[] = [];
  const changes = sources.map((source) => ({
    path: source.path,
    before: source.text,
    after:
      source === base
        ? editBase(source.text, service, source.written, traefik !== undefined, fileName(service))
        : editOverride(source.text, service, source.written),
  }));
  for (const proxy of nginx.proxies) {
    const link = gatewayLink(service);
    const change = changes.slice(sources.indexOf(base)).find(({ after }) => defines(after, proxy));
    const linked = model.services[proxy]?.links?.some((entry) => entry.split(":").at(-1) === service);
    if (input.swarm) notes.push(withoutLinks(proxy, service));
    else if (change && !linked) change.after = linkToGateway(change.after, proxy, service);
    else notes.push(`${proxy} must reach the gateway: give it "links: [${link}]", in place of any link to ${service}.`);
  }
  for (const { after } of changes) parseYaml(after);

  // A port that an override file resets is still published where that file is not used.
  const targets = written.flatMap(writtenTargets);
  const modes = new Map(input.modes);
  for (const target of targets) if (target && !modes.has(target)) modes.set(target, input.options?.mode ?? "tcp");
  const gatewayPath = fileName(service);
  if (targets.includes(undefined))
    notes.push(`A variable sets a container port of ${service}. If its value changes, change ${gatewayPath} too.`);
  const text = gatewayFile(gatewayOf({ ...input, modes }, [], {}), service, base.written);
  const after = text.replaceAll("\n", newlineOf(base.text));
  const created = { path: join(input.directory, gatewayPath), before: undefined, after };
  return { files: [...changes.filter((change) => change.before !== change.after), created], notes };
}

function gatewayOf(input: Exposure, published: readonly Omit<GatewayPort, "mode">[], labels: Labels): Gateway {
  const { model, service, definition, traefik, modes, options = {} } = input;
  const networks = networksOf(definition);
  const added = (options.ports ?? []).filter(
    (port) => !definition.ports?.some((own) => own.target === port.target && own.published === port.published),
  );
  const gateway = defineGateway({
    service,
    // The name alone may stand for a virtual IP, behind which a task that is down cannot be told from the rest.
    dnsName: input.swarm ? `tasks.${model.name}_${service}` : undefined,
    image: options.image,
    profiles: definition.profiles as string[] | undefined,
    networks,
    ipv6: networks.some((network) => model.networks?.[network]?.enable_ipv6),
    labels: { ...labels, ...traefik?.defaults },
    ports: [...modes].flatMap(([target, mode]) =>
      [{ target }, ...published, ...added].filter((port) => port.target === target).map((port) => ({ ...port, mode })),
    ),
  });
  if (!input.swarm) return gateway;
  // The Swarm target publishes a global gateway's ports in host mode, so it needs no virtual IP.
  return { ...gateway, service: { ...gateway.service, deploy: { mode: "global", endpoint_mode: "dnsrr" } } };
}

function instructions(input: Exposure): string {
  const { service, definition, traefik, nginx } = input;
  const published = (definition.ports ?? []).map((port) => ({ published: "", ...port }));
  const steps = [
    published.length > 0 && `Take the ports off ${service}.`,
    traefik && `Replace the Traefik labels of ${service} with traefik.enable=false.`,
    ...nginx.proxies.map((proxy) =>
      input.swarm ? withoutLinks(proxy, service) : `Add to ${proxy}:  links: [${gatewayLink(service)}]`,
    ),
    `Add to your Compose file:  include: [${fileName(service)}]`,
    `Save this text as ${fileName(service)}.`,
  ].filter(Boolean);
  const gateway = gatewayOf(input, published, traefik?.labels ?? {});
  return `${steps.map((step, index) => `# ${index + 1}. ${step}\n`).join("")}\n${gatewayFile(gateway, service, { labels: [] })}`;
}

function diffOf({ path, before, after }: FileChange, directory: string): string {
  const name = relative(directory, path);
  const from = before === undefined ? "/dev/null" : `a/${name}`;
  return createTwoFilesPatch(from, `b/${name}`, before ?? "", after, undefined, undefined, {
    // The lines around a change may hold any secret.
    context: 0,
    headerOptions: FILE_HEADERS_ONLY,
  });
}

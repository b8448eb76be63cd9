import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { findImage } from "#docker";
import { type ComposeModel, ofService, parseEnvironment } from "#model";
import type { Concealer } from "#secrets/concealer";
import { HIDDEN } from "#secrets/context";
import { hider, privateValues } from "#secrets/sensitive";
import { type Context, loadFiles, type Session, withFiles } from "#session";
import { plainText } from "#sources/compose/environment";
import type { Project } from "#sources/compose/project";
import { runCompose } from "#sources/compose/run";
import { declare } from "#sources/compose/workloads";
import { certificatesIn, keyPairIn } from "#traffic/edge/pem";
import { parseDomain } from "#traffic/edge/sites";
import { configurationsNear } from "#traffic/expose/configurations";
import { detectMode } from "#traffic/expose/detect";
import { portsInDockerfile } from "#traffic/expose/domains";
import { fileName } from "#traffic/expose/gateway-file";
import type { ExposeInput, ExposeOptions, FileChange } from "#traffic/expose/input";
import { loadWithGateways, withGeneratedFile } from "#traffic/expose/loading";
import { planExpose } from "#traffic/expose/plan";
import { secretsOf } from "#traffic/expose/refresh";
import { replaceFiles } from "#traffic/expose/replace-files";
import type { Mode } from "#traffic/gateway/configuration";
import { gatewayName } from "#traffic/gateway/layout";
import { rawSettings } from "#traffic/gateway/settings";
import { messageOf, refusal } from "#util";
import type { ExposeFlags, ExposeResult } from "../kind.ts";

/** Edits the project's files, and changes no container. */
export function exposeInFiles(context: Context<ExposeFlags>, service: string): Promise<ExposeResult> {
  const { flags } = context;
  if (flags.targetPort || flags.type || flags.name)
    throw refusal(
      `--target-port, --type and --name are for a Deployment, and ${service} is none.`,
      "-n names its namespace.",
    );
  return withGeneratedFile(context.cli, flags, service, () => editFiles(context, service));
}

function editFiles(context: Context<ExposeFlags>, service: string): Promise<ExposeResult> {
  const { flags } = context;
  const load = loadWithGateways(context.cli, flags, [service], (named) => loadFiles(context, named));
  return withFiles(context, { writes: false, load }, async (session, project) => {
    const { model, origin } = project;
    if (origin.files.some((path) => !path.startsWith("/")))
      throw refusal("expose edits files, so it needs a Compose file on this machine.");
    const image = await findImage(session.engine, declare(model, service).workload.image);
    const definition = model.services[service] ?? {};
    session.target.checkGatewayPorts?.(service, definition);
    const gateway = model.services[gatewayName(service)];
    const stated = rawSettings(definition) ? rawSettings(definition)?.image : gateway?.image;
    const options = await optionsOf(context, origin.directory, Boolean(stated ?? gateway));
    const generated = join(origin.directory, fileName(service));
    const input: ExposeInput = {
      model,
      service,
      options,
      swarm: session.target.swarm,
      directory: origin.directory,
      files: await Promise.all(origin.files.map(async (path) => ({ path, text: await readText(path) }))),
      generated: existsSync(generated) ? await readText(generated) : undefined,
      imagePorts: Object.keys(image?.Config?.ExposedPorts ?? {}).flatMap((port) =>
        port.endsWith("/tcp") ? Number.parseInt(port, 10) : [],
      ),
      builtPorts: await portsInDockerfile(definition),
      imageCheck: image?.Config?.Healthcheck?.Test,
      imageEnvironment: parseEnvironment(image?.Config?.Env),
      configurations: await configurationsNear(session.engine, model, service),
      secrets: secretsOf(project, service),
    };

    let plan = planExpose(input);
    if (plan.kind === "needs-mode") {
      const modes = await detectModes(
        session,
        service,
        plan.targets,
        options.image ?? (stated ? String(stated) : undefined),
      );
      plan = planExpose({ ...input, options: { ...options, modes } });
    }
    if (plan.kind === "needs-mode") {
      throw refusal(
        `No running replica of ${service} tells whether port ${plan.targets.join(", ")} speaks HTTP.`,
        "Add --http, --http2 or --tcp.",
      );
    }
    if (plan.kind === "edit" && !flags.dryRun) await writeChanges(plan.files, project);
    return concealed(plan, context.concealer, project.model);
  });
}

/** `hasImage` says that the gateway has one already, which a variable does not change. */
async function optionsOf(
  { flags, cli }: Context<ExposeFlags>,
  directory: string,
  hasImage: boolean,
): Promise<ExposeOptions> {
  const certificate = flags.certificate && resolve(cli.cwd, flags.certificate);
  if (certificate && !/PRIVATE KEY-----/.test(await readFile(certificate, "utf8").catch(() => "")))
    throw refusal(
      `${flags.certificate} cannot be read, or has no private key.`,
      "Give one PEM file with the certificate and its key.",
    );
  const root = flags.acmeRoot && resolve(cli.cwd, flags.acmeRoot);
  if (root) certificatesIn(`${flags.acmeRoot}`, await plainText(root));
  const hosts = (flags.domain ?? []).flatMap((text) => parseDomain(text)?.host ?? []);
  if (certificate && hosts.length > 0) keyPairIn(`${flags.certificate}`, await plainText(certificate), hosts);
  const fromProject = (path: string): string =>
    relative(directory, path).startsWith("..") ? path : `./${relative(directory, path)}`;
  return {
    ...flags,
    image: flags.image ?? ((!hasImage && cli.env.ORCHESTRATE_GATEWAY_IMAGE) || undefined),
    ports: flags.port,
    mode: flags.http ? "http" : flags.http2 || flags.grpc ? "http2" : flags.tcp ? "tcp" : undefined,
    trustedProxies: flags.trustedProxy,
    domains: flags.domain,
    certificate: certificate && fromProject(certificate),
    acmeRoot: root && fromProject(root),
  };
}

const SPEAKS: Readonly<Record<Mode, string>> = {
  http: "speaks HTTP",
  http2: "speaks HTTP/2",
  tcp: "does not speak HTTP, so it is carried as TCP",
};

/** Text that is not UTF-8 would not come back as it was. */
async function readText(path: string): Promise<string> {
  const bytes = await readFile(path);
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw refusal(`${path} is not UTF-8, so it cannot be edited safely.`, "Save it as UTF-8.");
  }
}

async function detectModes(
  session: Session,
  service: string,
  ports: readonly number[],
  image: string | undefined,
): Promise<Record<number, Mode>> {
  const [replicas, containerOf] = await Promise.all([session.target.replicas(), session.target.localContainers()]);
  const [replica] = ofService(replicas, service).flatMap(
    ({ id, state }) => (state === "running" && containerOf(id)) || [],
  );
  const modes: Record<number, Mode> = {};
  for (const port of ports) {
    const mode = replica && (await detectMode(session.engine, replica, port, image));
    if (!mode) continue;
    modes[port] = mode;
    session.emit({
      type: "note",
      text: `Port ${port} of ${service} ${SPEAKS[mode]}.`,
    });
  }
  return modes;
}

async function writeChanges(changes: readonly FileChange[], { compose }: Project): Promise<void> {
  // The new file goes first, so that no file ever includes one that is missing.
  await replaceFiles(changes.toReversed(), () => runCompose(compose, ["config", "--quiet"])).catch((error) => {
    throw refusal(`The edit could not be made, and the files are as they were. ${messageOf(error)}`);
  });
}

/** The lines that a diff takes out are the user's, and may be any secret. */
function concealed(plan: ExposeResult, { own, foreign }: Concealer, { services }: ComposeModel): ExposeResult {
  // In YAML's flow style, a line that changes has the service's variables too.
  const hideValues = hider(Object.values(services).flatMap(({ environment = {} }) => privateValues(environment)));
  const hideLine = (line: string): string =>
    (/^(\+|--- )/.test(line) ? own : foreign)(/\benvironment\W?: *[{[]/.test(line) ? hideValues(line) : line);
  if (plan.kind === "edit") return { ...plan, diff: plan.diff.replace(/.+/g, hideLine) };
  if (plan.kind !== "by-hand") return plan;
  const paste = plan.paste.replace(/.+/g, own);
  const refill = paste === plan.paste ? [] : [`Where it says ${HIDDEN}, write what your file has.`];
  return { ...plan, paste, notes: [...plan.notes, ...refill] };
}

import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { findImage } from "#docker";
import { type ComposeModel, ofService } from "#model";
import type { Concealer } from "#secrets/concealer";
import { HIDDEN } from "#secrets/context";
import { hider, privateValues } from "#secrets/sensitive";
import { type Context, type Session, withFiles } from "#session";
import type { Project } from "#sources/compose/project";
import { runCompose } from "#sources/compose/run";
import { declare } from "#sources/compose/workloads";
import { detectMode } from "#traffic/expose/detect";
import type { MountedText } from "#traffic/expose/nginx-clients";
import { type ExposeInput, type FileChange, planExpose } from "#traffic/expose/plan";
import { replaceFiles } from "#traffic/expose/replace-files";
import type { Mode } from "#traffic/gateway/configuration";
import { messageOf, refusal } from "#util";
import type { ExposeFlags, ExposeResult } from "./kind.ts";

const LARGEST_CONFIG_BYTES = 1024 * 1024;

/** Edits the project's files, and changes no container. */
export function exposeInFiles(context: Context<ExposeFlags>, service: string): Promise<ExposeResult> {
  const { flags } = context;
  if (flags.targetPort || flags.type || flags.name)
    throw refusal(
      `--target-port, --type and --name are for a Deployment, and ${service} is none.`,
      "-n names its namespace.",
    );
  return withFiles(context, { writes: false, named: [service] }, async (session, project) => {
    const { model, origin } = project;
    if (origin.files.some((path) => !path.startsWith("/")))
      throw refusal("expose edits files, so it needs a Compose file on this machine.");
    const image = await findImage(session.engine, declare(model, service).workload.image);
    const options = {
      image: flags.image ?? context.cli.env.ORCHESTRATE_GATEWAY_IMAGE,
      ports: flags.port,
      mode: flags.http ? "http" : flags.tcp ? "tcp" : undefined,
    } as const;
    const input: ExposeInput = {
      model,
      service,
      options,
      ...session.target.gatewayOptions?.(service, model.services[service] ?? {}),
      directory: origin.directory,
      files: await Promise.all(origin.files.map(async (path) => ({ path, text: await readText(path) }))),
      imagePorts: Object.keys(image?.Config?.ExposedPorts ?? {}).flatMap((port) =>
        port.endsWith("/tcp") ? Number.parseInt(port, 10) : [],
      ),
      mounted: await nginxConfigurations(model),
    };

    let plan = planExpose(input);
    if (plan.kind === "needs-mode") {
      const modes = await detectModes(session, service, plan.targets, options.image);
      plan = planExpose({ ...input, options: { ...options, modes } });
    }
    if (plan.kind === "needs-mode") {
      throw refusal(
        `No running replica of ${service} tells whether port ${plan.targets.join(", ")} speaks HTTP.`,
        "Add --http or --tcp.",
      );
    }
    if (plan.kind === "edit" && !flags.dryRun) await writeChanges(plan.files, project);
    return concealed(plan, context.concealer, project.model);
  });
}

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
      text: `Port ${port} of ${service} ${mode === "http" ? "speaks HTTP" : "does not speak HTTP, so it is carried as TCP"}.`,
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

/** The lines that a diff adds are ours. The others are the user's, and may be any secret. */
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

/** What is mounted into nginx services from this machine. Anything that cannot be read is left out. */
async function nginxConfigurations({ services, configs }: ComposeModel): Promise<MountedText[]> {
  const read = async (path: string): Promise<string[]> => {
    const found = await stat(path);
    if (found.isFile()) return found.size <= LARGEST_CONFIG_BYTES ? [await readFile(path, "utf8")] : [];
    const names = found.isDirectory() ? await readdir(path) : [];
    return (await Promise.all(names.map((name) => read(join(path, name)).catch(() => [])))).flat();
  };
  const paths = Object.entries(services).flatMap(([service, definition]) =>
    [
      ...(definition.volumes ?? []).flatMap(({ type, source, target }) =>
        type === "bind" && /etc\/nginx|nginx\/conf|\.conf/.test(target) ? (source ?? []) : [],
      ),
      ...(definition.configs ?? []).flatMap(({ source }) => configs?.[source]?.file ?? []),
    ].map((path) => ({ service, path })),
  );
  const texts = await Promise.all(
    paths.map(async ({ service, path }) => (await read(path).catch(() => [])).map((text) => ({ service, text }))),
  );
  return texts.flat();
}

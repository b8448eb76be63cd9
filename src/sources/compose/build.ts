import { type Engine, enginePlatform, localCli } from "#docker";
import type { Emit } from "#model";
import { messageOf, omit } from "#util";
import type { Project } from "./project.ts";
import { type Compose, repeat, runCompose } from "./run.ts";

/** Now and then the containerd store loses a layer while it unpacks a build (moby/buildkit#6521), so that is tried twice. */
const LOST_SNAPSHOT = /parent snapshot \S+ does not exist/;

interface Builder {
  readonly engine: Engine;
  readonly emit: Emit;
  readonly signal: AbortSignal;
}

/**
 * Compose on the local engine, with a further file that gives each build its one platform. DOCKER_DEFAULT_PLATFORM would
 * not do: Compose refuses it if any service names another.
 */
function locallyFor(server: string, { compose, model, origin }: Project): Compose {
  const services = Object.entries(model.services)
    .filter(([, { build }]) => build)
    .map(([name, { platform = server }]) => {
      const quoted = JSON.stringify(platform);
      return `  ${JSON.stringify(name)}: {platform: ${quoted}, build: {platforms: !override [${quoted}]}}\n`;
    });
  const override = `services:\n${services.join("")}`;
  const named = compose.flags.some((flag) => flag.startsWith("--file="));
  const files = [...(named ? [] : origin.files), compose.input === undefined ? "-" : undefined];
  const local = localCli(compose.cli);
  return {
    cli: { ...local, env: omit(local.env, "DOCKER_DEFAULT_PLATFORM") },
    flags: [...compose.flags, ...repeat("--file", files)],
    input: compose.input === undefined ? override : `${compose.input}\n---\n${override}`,
  };
}

/** Builds on the project's engine, or `locally` for that engine's platform. */
export async function buildImages(
  { engine, emit, signal }: Builder,
  files: Project,
  services: readonly string[],
  locally: boolean,
): Promise<void> {
  const compose = locally ? locallyFor(await enginePlatform(engine), files) : files.compose;
  emit({ type: "progress", text: `building ${services.join(", ")}` });
  const onLine = (text: string): void => emit({ type: "output", text, folded: true });
  const build = (): Promise<unknown> =>
    runCompose(compose, ["--progress=plain", "build", ...services], { signal, onLine });
  try {
    await build().catch((error) => (LOST_SNAPSHOT.test(messageOf(error)) ? build() : Promise.reject(error)));
    emit({ type: "finished" });
  } catch (error) {
    emit({ type: "finished", failed: !signal.aborted });
    throw error;
  }
}

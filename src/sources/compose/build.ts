import { type DockerCli, type Engine, enginePlatform, localCli } from "#docker";
import type { Emit } from "#model";
import type { Project } from "./project.ts";
import { type Compose, runCompose } from "./run.ts";

interface Builder {
  readonly engine: Engine;
  readonly emit: Emit;
  readonly signal: AbortSignal;
}

/** Compose on the local engine, building for the platform of `server` where a service names none. */
async function forServer(compose: Compose, server: Engine): Promise<Compose> {
  const local: DockerCli = localCli(compose.cli);
  return {
    ...compose,
    cli: { ...local, env: { ...local.env, DOCKER_DEFAULT_PLATFORM: await enginePlatform(server) } },
  };
}

/** Builds on the project's engine, or `locally` for it. */
export async function buildImages(
  { engine, emit, signal }: Builder,
  files: Project,
  services: readonly string[],
  locally: boolean,
): Promise<void> {
  const compose = locally ? await forServer(files.compose, engine) : files.compose;
  emit({ type: "progress", text: `building ${services.join(", ")}` });
  const onLine = (text: string): void => emit({ type: "output", text, folded: true });
  await runCompose(compose, ["--progress=plain", "build", ...services], { signal, onLine }).catch((error) => {
    emit({ type: "finished", failed: !signal.aborted });
    throw error;
  });
  emit({ type: "finished" });
}

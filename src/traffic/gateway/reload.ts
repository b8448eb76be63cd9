import { randomUUID } from "node:crypto";
import { type ContainerFile, type Engine, exec, readContainerFile, writeContainerFiles } from "#docker";
import { failure, type Problem, refusal, sleep } from "#util";
import { CONFIG_PATH, MAKE_STATE_FILES, PEERS_PATH, TIER } from "./layout.ts";
import { GatewayShell, type Send } from "./runtime/shell.ts";
import { type Processes, parseProcesses, parseStatistics, statisticsCommand } from "./runtime/statistics.ts";

/** Makes a container of a gateway only check its configuration. */
export const CHECK_COMMAND = {
  Entrypoint: ["sh", "-c"],
  Cmd: [`touch ${PEERS_PATH}; ${MAKE_STATE_FILES}; haproxy -c -f ${CONFIG_PATH}`],
};

export const rejection = (output: string): Problem =>
  refusal(
    `HAProxy rejects the gateway's new configuration:\n${output.replace(/^\[NOTICE\].*\n/gm, "").trim()}`,
    `Nothing that serves was changed. ${/\/run\/secrets\//.test(output) ? "A certificate must be readable by user 99: chown 99 FILE" : "Correct the configuration and deploy again."}`,
  );

/** Has the running gateway's HAProxy check a copy of the files. Throws its error, and changes nothing that serves. */
export async function checkGateway(engine: Engine, container: string, files: readonly ContainerFile[]): Promise<void> {
  const stage = `/tmp/check-${randomUUID()}`;
  const content =
    files.find(({ path }) => path === CONFIG_PATH)?.content ??
    (await readContainerFile(engine, container, CONFIG_PATH));
  if (!content) throw refusal(`The gateway has no configuration at ${CONFIG_PATH}.`);
  const others = files.filter(({ path }) => path !== CONFIG_PATH);
  // The copy of the configuration must name the copies of the script and of any certificate.
  const staged = Buffer.from(content)
    .toString()
    .replace(/(?<=[\s"'])\/[^\s"']+/g, (word) => (others.some(({ path }) => path === word) ? stage + word : word));
  const configuration = { path: CONFIG_PATH, content: Buffer.from(staged), mode: 0o444 };
  const copies = [configuration, ...others].map((file) => ({ ...file, path: stage + file.path }));
  try {
    await writeContainerFiles(engine, container, copies);
    const { status, output } = await exec(engine, container, ["haproxy", "-c", "-f", stage + CONFIG_PATH]);
    if (status === 0) return;
    throw rejection(output.replaceAll(stage, ""));
  } finally {
    await exec(engine, container, ["rm", "-rf", stage], { user: "0" });
  }
}

/** Checks the files, puts them in place and has HAProxy load them, with no connection lost. */
export async function reloadGateway(
  engine: Engine,
  container: string,
  files: readonly ContainerFile[],
  warn: (text: string) => void,
): Promise<void> {
  await checkGateway(engine, container, files);
  const previous: ContainerFile[] = [];
  for (const file of files) {
    const content = await readContainerFile(engine, container, file.path);
    if (content) previous.push({ ...file, content });
  }
  const shell = new GatewayShell(engine, container);
  try {
    const before = await shell.run(listProcesses);
    await writeContainerFiles(engine, container, files);
    if (await reload(shell, before)) {
      if (await allFailProbe(shell)) warn("No replica passes the gateway's probe, so all are tried, sick or not.");
      return;
    }
    // Otherwise the gateway would not come back from its next restart.
    await writeContainerFiles(engine, container, previous);
    throw failure(
      "HAProxy could not start with the gateway's new configuration, and still serves with the old one.",
      `See why with: docker logs ${container.slice(0, 12)}`,
    );
  } finally {
    await shell.close();
  }
}

/** How long a new worker gets to find a replica well. */
const SETTLE_MS = 2500;

async function allFailProbe(shell: GatewayShell): Promise<boolean> {
  for (const deadline = Date.now() + SETTLE_MS; ; await sleep(50)) {
    const { servers } = await shell.run(async (send) => parseStatistics(await send(statisticsCommand(false))));
    const own = servers.filter(({ old }) => !old);
    if (
      !own.some(({ tier }) => tier === TIER.fallback) ||
      own.some(({ tier, state }) => tier === TIER.ready && state === "up")
    )
      return false;
    if (Date.now() > deadline) return true;
  }
}

const listProcesses = async (send: Send): Promise<Processes> => parseProcesses(await send("cli show proc"));

/** The master hangs up as it reloads, and 2.6 reports no outcome, so that is read from its list of processes. */
function reload(shell: GatewayShell, before: Processes): Promise<boolean> {
  return shell.run(async (send) => {
    if ((await listProcesses(send)).reloads === before.reloads) await send("cli reload");
    const now = await listProcesses(send);
    if (now.reloads === before.reloads) throw new Error("it has not reloaded");
    if (now.reloadFailed) return false;
    // Until the old worker has stopped listening, it would take a drain that is meant for the new one.
    const serving = await send("workers 'show info' | grep '^Stopping: 0'");
    if (serving.length !== 1) throw new Error("its new worker has not taken over");
    return true;
  });
}

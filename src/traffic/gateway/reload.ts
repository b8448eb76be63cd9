import { randomUUID } from "node:crypto";
import { type ContainerFile, type Engine, exec, readContainerFile, writeContainerFiles } from "#docker";
import { failure, refusal } from "#util";
import { CONFIG_PATH } from "./layout.ts";
import { listProcesses, type Processes, RuntimeApi } from "./runtime.ts";
import { retire } from "./steering.ts";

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
    const complaint = output.replaceAll(stage, "").replace(/^\[NOTICE\].*\n/gm, "");
    throw refusal(
      `HAProxy rejects the gateway's new configuration:\n${complaint.trim()}`,
      "The gateway still serves with the old one. Correct the configuration and deploy again.",
    );
  } finally {
    await exec(engine, container, ["rm", "-rf", stage], { user: "0" });
  }
}

/** Checks the files, puts them in place and has HAProxy load them, with no connection lost. */
export async function reloadGateway(engine: Engine, container: string, files: readonly ContainerFile[]): Promise<void> {
  await checkGateway(engine, container, files);
  const previous: ContainerFile[] = [];
  for (const file of files) {
    const content = await readContainerFile(engine, container, file.path);
    if (content) previous.push({ ...file, content });
  }
  const api = new RuntimeApi(engine, container);
  try {
    const before = await api.run(listProcesses);
    await writeContainerFiles(engine, container, files);
    if (await reload(api, before)) return;
    // Otherwise the gateway would not come back from its next restart.
    await writeContainerFiles(engine, container, previous);
    throw failure(
      "HAProxy could not start with the gateway's new configuration, and still serves with the old one.",
      `See why with: docker logs ${container.slice(0, 12)}`,
    );
  } finally {
    await api.disconnect();
  }
}

/** The master hangs up as it reloads, and 2.6 reports no outcome, so that is read from its list of processes. */
function reload(api: RuntimeApi, before: Processes): Promise<boolean> {
  return api.run(async (send) => {
    const now = await listProcesses(send);
    if (now.reloads === before.reloads) {
      await send("reload");
      throw new Error("it has not reloaded");
    }
    if (now.reloadFailed) return false;
    const started = now.worker !== before.worker && /^Pid: /m.test(await send(`@!${now.worker} show info`));
    if (!started) throw new Error("its new worker has not started");
    await retire(send, now.oldWorkers);
    return true;
  });
}

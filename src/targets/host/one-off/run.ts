// Plans and runs the containers of `run`.

import type { ContainerFile } from "#docker";
import {
  awaitRemoval,
  connectNetwork,
  containerMounts,
  createContainer,
  handTerminalTo,
  inspectContainer,
  listContainers,
  removeContainer,
  removeOnDeath,
  stopContainer,
  toForeign,
  toReplica,
  writeContainerFiles,
} from "#docker";
import type { ContainerTemplate, History, Mount, OneOff, PinnedGoal, Replica, Workload } from "#model";
import { dataFolderIn, gatewayFor, hasPods, LABEL, ofService, programOf, projectLabel } from "#model";
import { oneOffQuestions } from "#plan/data/one-off";
import type { Host, OneOffPlan } from "#targets/shared/target";
import { filterEntries, refusal } from "#util";
import { linksOf, resolveTemplate, temporaryName } from "../containers/clone.ts";
import { refuseMissingSecret, withSecrets } from "../containers/copied-files.ts";
import { filesToCopy } from "../containers/driver.ts";
import { replicasIn } from "../replicas/list.ts";
import { findPlaces } from "../resources/data-locations.ts";
import { oneOffTemplate, sharedMounts } from "./specification.ts";

export const listOneOffs = async ({ engine, project }: Host): Promise<Replica[]> =>
  (await listContainers(engine, projectLabel(project), LABEL.runBy)).map(toReplica);

/** Its only nameless volumes are those that were made for it. */
export async function endOneOff({ engine }: Host, id: string): Promise<void> {
  await stopContainer(engine, id, undefined);
  await removeContainer(engine, id, true);
  // The engine may have begun to remove it by itself.
  await awaitRemoval(engine, id);
}

export async function planOneOff(
  host: Host,
  stored: PinnedGoal,
  oneOff: OneOff,
  history: History,
): Promise<OneOffPlan> {
  const { engine, project } = host;
  const { workload } = stored;
  const service = workload.name;
  if (hasPods(workload))
    throw refusal(
      `${service} is a Deployment, whose containers run only together, as a pod.`,
      `Use \`docker orchestrate exec deployment/${service} -- COMMAND\`.`,
    );
  const listed = await listContainers(engine);
  const found = await withSecrets(host, stored, ofService(replicasIn(project, listed), service), history.key);
  refuseMissingSecret(found);
  const goal = { ...found, pinned: stored.pinned };
  const resolved = await resolveTemplate(host, goal, await filesToCopy(host, goal));
  const template = oneOffTemplate(resolved.template, oneOff, {
    project,
    service,
    gatewayOf: gatewayFor(workload) ?? service,
    startedBy: host.self.user,
    links: linksOf(project, resolved, 1),
    borrowed: await borrowedMounts(host, resolved.template),
  });
  const containers = listed.map(toForeign);
  const { Entrypoint, Cmd, Env } = template.Config;
  const command = oneOff.command.length > 0 ? oneOff.command : workload.definition.command;
  const entrypoint = oneOff.entrypoint === undefined ? workload.definition.entrypoint : [oneOff.entrypoint];
  const program = programOf(
    { ...workload, definition: { ...workload.definition, command, entrypoint } },
    { command: [Entrypoint ?? [], Cmd ?? []].flat().join(" "), dataFolder: dataFolderIn(Env) },
  );
  const places = await findPlaces(
    host,
    [goal],
    containers.flatMap(({ mounts }) => mounts),
  );
  return {
    questions: oneOffQuestions({
      project,
      service,
      program,
      mounts: sharedMounts(template),
      containers,
      history,
      places,
    }),
    run: () => runOneOff(host, workload, template, resolved.files),
  };
}

async function borrowedMounts({ engine }: Host, { HostConfig }: ContainerTemplate): Promise<Mount[]> {
  const lent = (HostConfig.VolumesFrom ?? []).map(async (entry) => {
    const [name = "", mode] = entry.split(":");
    const lender = await inspectContainer(engine, name);
    if (!lender) throw refusal(`The service takes volumes from container ${name}, which does not exist.`);
    return containerMounts(lender).map((mount) => ({ ...mount, writable: mount.writable && mode !== "ro" }));
  });
  return (await Promise.all(lent)).flat();
}

async function runOneOff(
  host: Host,
  workload: Workload,
  { Config, HostConfig, Endpoints }: ContainerTemplate,
  files: readonly ContainerFile[],
): Promise<number> {
  const { engine, cli, signal } = host;
  const name = temporaryName(`${host.project}-${workload.name}-run`);
  // An older engine takes only one network at creation.
  const first = filterEntries(Endpoints, (network) => network === HostConfig.NetworkMode);
  const body = { ...Config, HostConfig, NetworkingConfig: { EndpointsConfig: first } };
  const dismiss = removeOnDeath(cli, name);
  try {
    const id = await createContainer(engine, body, { name, platform: workload.definition.platform });
    for (const [network, endpoint] of Object.entries(Endpoints))
      if (!first[network]) await connectNetwork(engine, network, id, endpoint);
    await writeContainerFiles(engine, id, files);
    signal.throwIfAborted();
    // The client stays attached while the container stops, so that its last output is shown.
    const stop = (): void => void endOneOff(host, id).catch(() => {});
    signal.addEventListener("abort", stop);
    const status = await handTerminalTo(cli, ["start", "--attach", "--interactive", id]);
    signal.throwIfAborted();
    if (!(await inspectContainer(engine, id))?.State.Running) return status;
    host.emit({ type: "warning", text: `${name} lost its terminal or connection, and is stopped.` });
    return status || 1;
  } finally {
    await endOneOff(host, name);
    dismiss();
  }
}

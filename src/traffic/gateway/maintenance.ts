// Maintenance is two files in a gateway, so it outlasts a restart. History has it too, for the gateway's next container.

import { type ContainerFile, type Engine, readContainerFile, writeContainerFiles } from "#docker";
import type { History, Replica, Workload } from "#model";
import { servicesBehind, storedGateways } from "#plan/admission";
import { allDone, refusal } from "#util";
import { CONFIG_PATH, MAINTENANCE_PATH } from "./layout.ts";
import { reloadGateway } from "./reload.ts";
import { GatewayShell } from "./runtime/shell.ts";
import { toWorkers } from "./runtime/steering.ts";
import { abilitiesOf } from "./versions/rules.ts";

/** The gateway's user must be able to touch them. */
const file = (path: string, text: string): ContainerFile => ({ path, content: Buffer.from(text), mode: 0o666 });

/** A gateway that starts halfway through writing these has its page before it needs that. */
const filesFor = (page: string): ContainerFile[] => [
  file(MAINTENANCE_PATH.page, page),
  file(MAINTENANCE_PATH.switch, "on\n"),
];

/** None for a workload that is no gateway, or whose services are open. */
export function maintenanceFiles(workload: Workload, { services }: History): ContainerFile[] {
  const [page] = servicesBehind(workload).flatMap((service) => services[service]?.maintenance?.page ?? []);
  return page === undefined ? [] : filesFor(page);
}

async function refuseUnable(engine: Engine, gateway: Replica): Promise<void> {
  const configuration = (await readContainerFile(engine, gateway.id, CONFIG_PATH))?.toString() ?? "";
  if (!abilitiesOf(configuration).http)
    throw refusal(
      `${gateway.service} carries only TCP, so it cannot answer with a page.`,
      "Scale the service to 0 instead.",
    );
  if (!configuration.includes(MAINTENANCE_PATH.switch))
    throw refusal(
      `The configuration of ${gateway.service} is not one that a deploy has generated, so it has no maintenance page.`,
      "Deploy first.",
    );
}

/**
 * With no page, maintenance ends. Only its start reloads HAProxy, which forgets a rollout's drains: they do not matter
 * while no replica gets a request.
 */
async function setMaintenance(engine: Engine, { id, state }: Replica, page: string | undefined): Promise<void> {
  const files = page === undefined ? [file(MAINTENANCE_PATH.switch, "")] : filesFor(page);
  const runs = state === "running";
  if (runs && page !== undefined) await reloadGateway(engine, id, files, () => {});
  else await writeContainerFiles(engine, id, files);
  if (!runs) return;
  const opening = page === undefined ? toWorkers([`clear acl ${MAINTENANCE_PATH.switch}`]) : [];
  const shell = new GatewayShell(engine, id);
  await shell
    .run((send) => send([...opening, `sync ${Object.values(MAINTENANCE_PATH).join(" ")}`].join("; ")))
    .finally(() => shell.close());
}

/** Sets the page of the service's gateways, which are among `replicas`. Refuses before it changes any. */
export async function maintain(
  engine: Engine,
  service: string,
  page: string | undefined,
  history: History,
  replicas: readonly Replica[],
): Promise<void> {
  const stored = storedGateways(service, history);
  const gateways = replicas.filter((one) => stored.some(({ name }) => name === one.service));
  if (page !== undefined) {
    if (stored.length === 0)
      throw refusal(
        `Service ${service} has no gateway that could answer in its place.`,
        `Run \`docker orchestrate expose ${service}\`, and deploy.`,
      );
    const shared = stored.find((gateway) => servicesBehind(gateway).length > 1);
    if (shared)
      throw refusal(`${shared.name} picks other deployments too, which would go into maintenance with ${service}.`);
    await allDone(gateways.map((gateway) => refuseUnable(engine, gateway)));
  }
  await allDone(gateways.map((gateway) => setMaintenance(engine, gateway, page)));
}

import { text } from "node:stream/consumers";
import { containerIn, inspectContainer, streamEvents } from "#docker";
import type { History, Replica, ServiceRecord, Workload } from "#model";
import {
  copiedFiles,
  fileDigest,
  filesLabel,
  isLive,
  networkNames,
  parentsOf,
  revisionOf,
  sentDigestsOf,
} from "#model";
import { admissionNetworks, isAdmissionNetwork } from "#plan/admission";
import type { Host } from "#targets/shared/target";
import { mapValues } from "#util";
import { readCopiedFiles } from "../containers/copied-files.ts";
import { networkHolder } from "../pods/members.ts";
import { joinedByHand } from "./joined-networks.ts";

/** Adds what a listing does not show, where it matters: copied files, shared containers, networks, how it ended. */
export async function withDetails(
  host: Host,
  replica: Replica,
  workload: Workload | undefined,
  history: History,
): Promise<Replica> {
  if (!workload || replica.service !== workload.name) return replica;
  const { key, services } = history;
  let detailed = await withJoined(host, replica, workload, services[replica.service]);
  if (admissionNetworks(host.project, workload, history).some((network) => !replica.networks[network]))
    detailed = { ...detailed, unadmitted: true };
  if (!isLive(replica) && !workload.oneShot) return withFinished(host, detailed);
  if (replica.files === undefined && copiedFiles(workload).length > 0) {
    const contents = await readCopiedFiles(host, workload, replica);
    const copied = mapValues(contents, (content) => fileDigest(key, content));
    detailed = { ...detailed, files: filesLabel({ ...copied, ...sentDigestsOf(replica, services[replica.service]) }) };
  }
  if (parentsOf(workload.definition).length > 0) {
    const { IpcMode, PidMode, VolumesFrom } = (await inspectContainer(host.engine, replica.id))?.HostConfig ?? {};
    const parents = [...replica.parents, ...containerIn(IpcMode), ...containerIn(PidMode), ...(VolumesFrom ?? [])];
    detailed = { ...detailed, parents };
  }
  return detailed;
}

async function withJoined(
  host: Host,
  replica: Replica,
  wanted: Workload,
  record: ServiceRecord | undefined,
): Promise<Replica> {
  const revision = revisionOf(replica, record);
  const declared = revision && networkNames(revision.workload);
  const expected = [...networkNames(wanted), ...(declared ?? [])];
  const names = Object.keys(replica.networks).filter((name) => !isAdmissionNetwork(host.project, name));
  const holder =
    names.length > 1 && names.some((name) => !expected.includes(name)) && (await networkHolder(host, replica.id));
  if (!holder) return replica;
  return { ...replica, joined: joinedByHand(holder, declared).filter(({ name }) => !expected.includes(name)) };
}

/** The engine remembers only its last events. A container that ran for longer than this was more likely stopped. */
const LONGEST_ONE_SHOT_MS = 10 * 60_000;

/** Marks a container that has done its work: it ended by itself with status 0, and has none of a server's traits. */
export async function withFinished({ engine }: Host, replica: Replica): Promise<Replica> {
  const container =
    replica.status.startsWith("Exited (0)") && !replica.members && (await inspectContainer(engine, replica.id));
  if (!container) return replica;
  const { HostConfig, State } = container;
  const [startedAt, finishedAt] = [Date.parse(State.StartedAt), Date.parse(State.FinishedAt)];
  const server =
    /always|unless-stopped/.test(HostConfig.RestartPolicy.Name) ||
    State.Health ||
    Object.keys(HostConfig.PortBindings ?? {}).length > 0;
  if (server || finishedAt - startedAt > LONGEST_ONE_SHOT_MS) return replica;
  // An app that is told to stop may exit with status 0 too, and only the events tell that apart.
  const filters = { container: [replica.id], event: ["kill"] };
  const query = { since: startedAt / 1000, until: finishedAt / 1000 + 0.001, filters };
  const kills = await streamEvents(engine, query).then(text, () => "");
  return kills === "" ? { ...replica, finished: true } : replica;
}

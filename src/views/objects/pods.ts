// A pod is one replica: a container, a group of containers, or a Swarm's task.
import { currentWorkload, isReady, podOf, type Replica, revisionOf, setNameOf } from "#model";
import type { Session } from "#session";
import { AGE, fields, labelsText, NAME, section, several, tableOf } from "../layout.ts";
import { iso, ownData, type SurveyedService, type Viewer } from "../survey.ts";
import { table } from "../text.ts";
import { containersText, memberViews, type PodView, podStatus } from "./containers.ts";
import { podResource } from "./pod-resource.ts";

async function podView(
  { target, project }: Session,
  { name, record }: SurveyedService,
  replica: Replica,
): Promise<PodView> {
  const details = await target.details(replica);
  const revision = revisionOf(replica, record);
  const ended = details.exitCode === 0 ? "Completed" : "Error";
  const statuses = { created: "Pending", running: "Running", restarting: "CrashLoopBackOff", stopped: ended };
  const { id, imageId, mounts, ports, health } = replica;
  const pod = podOf(revision?.workload);
  const containers =
    pod &&
    replica.members &&
    (await memberViews(pod, replica, (member) => target.details({ ...replica, id: member.id })));
  const view: PodView = {
    name: replica.name,
    id,
    deployment: name,
    replicaSet: setNameOf(replica, record),
    revision: revision?.number,
    ready: isReady(replica),
    status: (containers && podStatus(containers)) ?? statuses[replica.state],
    image: revision?.workload.image ?? replica.image,
    addresses: Object.values(replica.networks).flatMap(({ address }) => address || []),
    created: iso(replica.createdAt),
    imageId,
    health,
    mounts,
    ports,
    ...details,
    ...(containers && {
      containers,
      labels: pod.labels,
      restarts: containers.reduce((sum, { restarts = 0 }) => sum + restarts, 0),
    }),
  };
  // History may have forgotten the replica's revision.
  const workload = revision?.workload ?? currentWorkload(record);
  return { ...view, [podOf(workload) ? "manifest" : "resource"]: podResource(project, view, replica, workload) };
}

function podText(pod: PodView, project: string): string {
  const list = (items: readonly string[]): string | undefined => items.join(", ") || undefined;
  if (pod.containers) {
    const head = fields([
      ["Name", pod.name],
      ["Namespace", project],
      ["Start Time", pod.created],
      ...several("Labels", labelsText(pod.labels)),
      ["Status", pod.status],
      ["IP", list(pod.addresses)],
      ["Controlled By", `ReplicaSet/${pod.replicaSet}`],
      ["Revision", pod.revision],
    ]);
    return `${head}\n${containersText(pod.containers)}`;
  }
  const mounts = pod.mounts.map((mount) => [
    mount.target,
    `from ${mount.type} ${mount.source}`,
    mount.writable ? "rw" : "ro",
  ]);
  return [
    fields([
      ["Name", pod.name],
      ["Project", project],
      ["Node", pod.node],
      ["Deployment", pod.deployment],
      ["Replica set", pod.replicaSet],
      ["Revision", pod.revision],
      ["Created", pod.created],
      ["Status", pod.exitCode === undefined ? pod.status : `${pod.status} (exit status ${pod.exitCode})`],
      ["Ready", `${pod.ready}${pod.health ? ` (${pod.health})` : ""}`],
      ["Restarts", pod.restarts],
      ["Container ID", pod.id],
      ["Image", pod.image],
      ["Image ID", pod.imageId],
      ["IP", list(pod.addresses)],
      ["Host ports", list(pod.ports.map(({ address, port, protocol }) => `${address}:${port}/${protocol}`))],
      ["Environment", list(pod.variables)],
    ]),
    section("Mounts", mounts.length > 0 && table(mounts)),
  ].join("\n");
}

function readyContainers(pod: PodView): string {
  const all = pod.containers?.filter(({ role }) => role !== "init") ?? [pod];
  return `${all.filter(({ ready }) => ready).length}/${all.length}`;
}

export const PODS: Viewer<PodView> = {
  list: ({ session, deployments }) =>
    Promise.all(
      deployments.flatMap((service) => service.replicas.map((replica) => podView(session, service, replica))),
    ),
  table: tableOf<PodView>([
    NAME,
    ["READY", readyContainers],
    ["STATUS", ({ status }) => status],
    ["RESTARTS", ({ restarts }) => restarts],
    AGE,
    ["IP", ({ addresses }) => addresses[0], "wide"],
    ["NODE", ({ node }) => node, "wide"],
    ["REVISION", ({ revision }) => revision, "wide"],
  ]),
  describe: (pod, { session: { project } }) => ({
    data: { kind: "pod", project, ...ownData(pod) },
    text: podText(pod, project),
  }),
};

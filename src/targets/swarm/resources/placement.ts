// Which node a service must stay on. Swarm would move it, and make it a new, empty volume there. Pure.
import type { MountSpec, ServiceSpec, SwarmNode } from "#model";
import { digest, refusal, unique } from "#util";
import type { Observed } from "../cluster.ts";
import { nodeName, satisfies, takesTasks } from "../nodes.ts";
import { isWanted, oldestFirst, onEveryNode } from "../tasks.ts";

export interface VolumeUser {
  readonly name: string;
  readonly spec: ServiceSpec;
  /** From `localData`. */
  readonly data: readonly string[];
  /** Those of its volumes that the project does not create. */
  readonly external: readonly string[];
}

export interface Topology {
  readonly project: string;
  readonly nodes: readonly SwarmNode[];
  /** The manager that we talk to. */
  readonly self: string;
  /** The volumes on that manager. */
  readonly here: readonly string[];
  /** The node of each piece of data, by `recordName`. */
  readonly records: ReadonlyMap<string, string>;
  readonly running: readonly Observed[];
}

function isLocal({ Type, Source = "", ReadOnly, VolumeOptions }: MountSpec, directory: string): boolean {
  if (Type === "bind")
    return ReadOnly ? `${Source}/`.startsWith(`${directory || "\0"}/`) : !/\.sock(et)?$/.test(Source);
  const { Name = "local", Options } = VolumeOptions?.DriverConfig ?? {};
  const elsewhere = /^(nfs4?|cifs|smb3?|ceph|glusterfs|tmpfs)$/.test(Options?.type ?? "");
  return Type === "volume" && Source !== "" && Name === "local" && !elsewhere;
}

/** The volumes and paths that are on one node only. In global mode every node is meant to have its own. */
export const localData = (spec: ServiceSpec, directory: string): string[] =>
  (onEveryNode(spec) ? [] : (spec.TaskTemplate.ContainerSpec.Mounts ?? []))
    .filter((mount) => isLocal(mount, directory))
    .map(({ Source = "" }) => Source);

/** Projects can share a volume by its name. A path may well exist on several nodes, each for another project. */
export const recordName = (project: string, data: string): string =>
  `orchestrate.data.${digest(data.startsWith("/") ? [project, data] : data).slice(0, 24)}`;

export const describeData = (data: string): string =>
  data.startsWith("/") ? data : `volume ${data.replace("{{.Task.Slot}}", "N")}`;

/** Services that share data, directly or through others, share a node. */
function sharingGroups(users: readonly VolumeUser[]): VolumeUser[][] {
  let groups: VolumeUser[][] = [];
  for (const user of users.filter(({ data }) => data.length > 0)) {
    const joined = groups.filter((group) => group.some(({ data }) => data.some((one) => user.data.includes(one))));
    groups = [...groups.filter((group) => !joined.includes(group)), [...joined.flat(), user]];
  }
  return groups;
}

/** Where tasks have the data mounted, or else where the last one had. */
function seenOn(data: string, running: readonly Observed[]): string[] {
  const users = running
    .filter(({ service }) => !onEveryNode(service.Spec))
    .flatMap(({ tasks }) => tasks)
    .filter((task) => task.Status.ContainerStatus?.ContainerID)
    .filter((task) => task.Spec.ContainerSpec.Mounts?.some(({ Source }) => Source === data))
    .sort(oldestFirst);
  return (users.some(isWanted) ? users.filter(isWanted) : users.slice(-1)).flatMap((task) => task.NodeID ?? []);
}

function nodeFor(group: readonly VolumeUser[], { project, nodes, self, here, records, running }: Topology): string {
  const who = `Service ${group.map(({ name }) => name).join(", ")}`;
  const data = unique(group.flatMap((user) => user.data));
  const what = data.map(describeData).join(", ");
  const allowed = nodes.filter((node) =>
    group.every(({ spec }) => satisfies(node, spec.TaskTemplate.Placement?.Constraints)),
  );
  const known = unique(data.flatMap((one) => records.get(recordName(project, one)) ?? seenOn(one, running)));
  if (known.length > 1) {
    throw refusal(
      `${who}: volumes has data on several nodes (${what} on ${known.map((id) => nodeName(nodes, id)).join(", ")}), and can be kept on only one. Nothing was changed.`,
      "Use deploy.mode: global, a service for each node, or a volume that every node reaches.",
    );
  }
  const dataNode = known[0] ?? (data.some((one) => here.includes(one)) ? self : undefined);
  if (dataNode && !allowed.some((node) => node.ID === dataNode)) {
    const why = nodes.some((node) => node.ID === dataNode) ? "deploy.placement rules out" : "has left the Swarm";
    const names = data.map((one) => recordName(project, one)).filter((name) => records.has(name));
    const forget = names.length > 0 ? ` run \`docker config rm ${names.join(" ")}\`,` : "";
    throw refusal(
      `${who} keeps ${what} on node ${nodeName(nodes, dataNode)}, which ${why}. Anywhere else it would start empty. Nothing was changed.`,
      `To move it: remove the service with \`docker service rm\`, move the data to the new node,${forget} and deploy.`,
    );
  }
  if (dataNode) return dataNode;

  const open = allowed.filter(takesTasks).map((node) => node.ID);
  const [first] = open.toSorted();
  if (!first) throw refusal(`${who}: no node that is ready meets deploy.placement.constraints. Nothing was changed.`);
  const [external] = group.flatMap((user) => user.external.filter((name) => data.includes(name)));
  if (external && (open.length > 1 || first === self)) {
    throw refusal(
      `${who}: the external volume ${external} in volumes is not on this node, and Swarm would make an empty one. Nothing was changed.`,
      "Name the node that has it in deploy.placement.constraints: node.hostname == NAME.",
    );
  }
  return open.includes(self) ? self : first;
}

/** The ID of the node that each service with local data is kept on, by service. */
export function choosePlacements(users: readonly VolumeUser[], topology: Topology): Map<string, string> {
  const placements = new Map<string, string>();
  for (const group of sharingGroups(users)) {
    const dataNode = nodeFor(group, topology);
    for (const { name } of group) placements.set(name, dataNode);
  }
  return placements;
}

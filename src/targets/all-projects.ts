// Every project on an engine, in a number of calls that does not grow with theirs.

import { type Engine, listContainers, toReplica } from "#docker";
import { type Entry, listConfigRecords, listNetworkRecords, type RecordLister } from "#history/record-store";
import { COMPOSE_LABEL, isOneOff, LABEL, type Replica, STACK_LABEL } from "#model";
import { replicasIn } from "#targets/host/replicas/list";
import { observeStacks } from "#targets/swarm/cluster";
import { tasksAsReplicas } from "#targets/swarm/tasks";
import { unique } from "#util";
import { swarmRole } from "./choose.ts";

export interface ListedProject {
  readonly project: string;
  readonly replicas: readonly Replica[];
  readonly oneOffs: readonly Replica[];
  /** Its latest history, still encoded. */
  readonly history?: string;
  readonly locks: readonly Entry[];
}

type Running = ReadonlyMap<string, Pick<ListedProject, "replicas" | "oneOffs">>;

async function onHost(engine: Engine): Promise<Running> {
  const containers = (await listContainers(engine, COMPOSE_LABEL.project)).filter(
    ({ Labels }) => !Labels[LABEL.template],
  );
  const projects = unique(containers.flatMap(({ Labels }) => Labels[COMPOSE_LABEL.project] ?? []));
  return new Map(
    projects.map((project) => {
      const own = containers.filter(({ Labels }) => Labels[COMPOSE_LABEL.project] === project);
      return [project, { replicas: replicasIn(project, own), oneOffs: own.map(toReplica).filter(isOneOff) }];
    }),
  );
}

async function onSwarm(engine: Engine): Promise<Running> {
  const stacks = [...(await observeStacks(engine, STACK_LABEL.namespace))];
  return new Map(stacks.map(([project, all]) => [project, { replicas: all.flatMap(tasksAsReplicas), oneOffs: [] }]));
}

async function withRecords(engine: Engine, list: RecordLister, finding: Promise<Running>): Promise<ListedProject[]> {
  const [running, histories, locks] = await Promise.all([finding, list(engine, "history"), list(engine, "lock")]);
  return unique([...running.keys(), ...histories.map(({ project }) => project)])
    .map((project) => ({
      project,
      ...(running.get(project) ?? { replicas: [], oneOffs: [] }),
      history: histories.findLast((entry) => entry.project === project)?.data,
      locks: locks.filter((entry) => entry.project === project),
    }))
    .filter(({ replicas, oneOffs, history }) => history || replicas.length + oneOffs.length > 0);
}

export async function listProjects(engine: Engine): Promise<ListedProject[]> {
  const found = await Promise.all([
    withRecords(engine, listNetworkRecords, onHost(engine)),
    swarmRole(engine).then(({ kind }) =>
      kind === "manager" ? withRecords(engine, listConfigRecords, onSwarm(engine)) : [],
    ),
  ]);
  return found.flat().sort((a, b) => a.project.localeCompare(b.project));
}

import { backendsOf, currentWorkload, type Labels, ofService, type Replica, revisionOf, setNameOf } from "#model";
import type { ContainerSelector, Context, ReplicaContainer, Session } from "#session";
import { containerOf, findPod, membersOf, openLog, recordOf, warnOfOverwritten, withProject } from "#session";
import { hasLabels, type Requirement } from "#sources/kubernetes/kubectl/selectors";
import { refusal, unique } from "#util";
import { replicaLabels } from "#views/objects/resources";
import { Feeds, type LogSink } from "./feeds.ts";

export interface LogFlags {
  readonly follow?: boolean;
  readonly tail?: number;
  /** An age, in milliseconds. */
  readonly since?: number;
  readonly timestamps?: boolean;
  readonly container?: string;
  readonly allContainers?: boolean;
  readonly previous?: boolean;
}

export interface LogRequest {
  /** Services and replicas. With none, the whole project. */
  readonly names: readonly string[];
  /** The first was written as kubectl has it, such as `deployment/web`, and so stands for one pod. */
  readonly qualified: boolean;
  readonly labels?: readonly Requirement[];
}

export interface LogOutput extends LogSink {
  /** A line of the one container that was asked for. */
  plain(text: string): void;
  note(text: string): void;
}

/** Resolves false if some of the output could not be read. */
export function logs(context: Context<LogFlags>, request: LogRequest, output: LogOutput): Promise<boolean> {
  return withProject(context, "reads", async (session) => {
    const { flags } = context;
    if (flags.previous) return printPrevious(session, request.names, flags.tail, output);
    const replicas = await session.target.replicas();
    const since = flags.since && Math.floor((session.engine.now() - flags.since) / 1000);
    const single = selectorIn(request, flags.container, replicas);
    const pod = single && !request.labels && (await findPod(session, replicas, single.name, request.qualified));
    if (pod && !flags.allContainers) {
      const log = await openLog(session, containerOf(session, pod, single.container), replicas);
      if (!log) throw refusal(`Pod ${pod.name} has no container yet.`);
      warnOfOverwritten(session, pod.name, log);
      const { follow, tail, timestamps } = flags;
      for await (const line of log({ follow, tail, timestamps, since }, session.signal)) output.plain(line);
      return true;
    }
    const names = pod ? [pod.name] : request.names;
    refuseUnknown(session, names, replicas);
    const asked = (replica: Replica): boolean =>
      (names.length === 0 || names.includes(replica.service) || names.includes(replica.name)) &&
      (!request.labels || hasLabels(request.labels, labelsOf(session, replica)));
    if (request.labels && !replicas.some(asked)) output.note(`No replica in ${session.project} has those labels.`);
    const pick = (all: readonly Replica[]): ReplicaContainer[] =>
      all
        .filter(asked)
        .flatMap((one) => (flags.allContainers ? allContainersOf(one) : containerOf(session, one, flags.container)));
    const feeds = new Feeds(session, pick, output, since);
    const whole = await feeds.printPast(replicas, flags.tail);
    return flags.follow ? feeds.follow() : whole;
  });
}

/** A Service's gateway is no pod, and has none. */
function labelsOf({ store }: Session, replica: Replica): Labels {
  const record = store.history.services[replica.service];
  const workload = revisionOf(replica, record)?.workload ?? currentWorkload(record);
  return backendsOf(workload) ? {} : replicaLabels(replica.service, workload, setNameOf(replica, record));
}

const allContainersOf = (replica: Replica): ReplicaContainer[] =>
  membersOf(replica).map(({ name, id }) => ({ replica, id, title: replica.members && `${replica.name}/${name}` }));

/** kubectl's forms, which name one container: `POD`, `deployment/NAME`, and either with a container's name after it. */
function selectorIn(
  { names: [name, second, ...more], qualified }: LogRequest,
  container: string | undefined,
  replicas: readonly Replica[],
): ContainerSelector | undefined {
  if (name === undefined || more.length > 0) return undefined;
  const own = ofService(replicas, name);
  const pods = replicas.filter((replica) => replica.name === name && own.length === 0);
  const onePod = qualified || pods.length > 0;
  if (second === undefined) return onePod ? { name, container } : undefined;
  const isMember = [...own, ...pods].flatMap(membersOf).some((member) => member.name === second);
  const isOther = replicas.some((replica) => replica.name === second || replica.service === second);
  return (onePod ? isMember || !isOther : isMember && !isOther) ? { name, container: second } : undefined;
}

function refuseUnknown({ project, store }: Session, names: readonly string[], replicas: readonly Replica[]): void {
  const services = unique([...Object.keys(store.history.services), ...replicas.map(({ service }) => service)]).sort();
  const unknown = names.find((name) => !services.includes(name) && !replicas.some((replica) => replica.name === name));
  if (services.length === 0) throw refusal(`Project ${project} has no container and no history.`);
  if (unknown !== undefined)
    throw refusal(`Project ${project} has no service or replica named ${unknown}.`, `It has: ${services.join(", ")}.`);
}

function printPrevious(session: Session, names: readonly string[], tail: number | undefined, output: LogOutput): true {
  const services = names.length > 0 ? unique(names) : Object.keys(session.store.history.services).sort();
  const found = services.flatMap((service) => {
    const last = recordOf(session, service).previous;
    return last ? { service, ...last } : [];
  });
  if (found.length === 0)
    throw refusal(`No version of ${names.join(" or ") || `project ${session.project}`} has failed or been undone.`);
  output.expect(found.flatMap(({ replicas }) => replicas.map(({ name }) => name)));
  for (const { service, revision, ending, replicas } of found) {
    const silent = replicas.every(({ lines }) => lines.length === 0);
    output.note(
      `${service}: revision ${revision} ${ending === "failed" ? "failed" : "was undone"}. ${silent ? "No output of it was kept." : "Its last output:"}`,
    );
    for (const { name, lines } of replicas)
      for (const line of lines.slice(Math.max(0, lines.length - (tail ?? Infinity)))) output.line(name, line);
  }
  return true;
}

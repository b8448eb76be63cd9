// Where a project runs. It is never moved between one host and a Swarm by a flag or by the lack of one.
import { type Engine, EngineError, listContainers, listNodes, listServices, listSwarmObjects } from "#docker";
import { configRecords, configRecordsExist, networkRecords, type RecordStore } from "#history/record-store";
import { COMPOSE_LABEL, projectLabel, SWARM_LABEL, stackLabel } from "#model";
import { hostTarget } from "#targets/host/target";
import type { Host, Target } from "#targets/shared/target";
import { swarmTarget } from "#targets/swarm/target";
import { refusal } from "#util";

export type TargetName = "host" | "swarm";

export const TARGETS: Readonly<
  Record<TargetName, { records(engine: Engine, project: string): RecordStore; open(host: Host): Target }>
> = {
  host: { records: networkRecords, open: hostTarget },
  swarm: { records: configRecords, open: swarmTarget },
};

/** `member` is in a Swarm that it cannot manage: a worker, or a manager that is locked or has no quorum. */
export type Role = { readonly kind: "single" | "manager" } | { readonly kind: "member"; readonly reason: string };

/** The only Swarm call that is made for a project on a single host. */
export const swarmRole = (engine: Engine): Promise<Role> =>
  listNodes(engine, { role: ["manager"] }).then(
    () => ({ kind: "manager" }),
    (error) => {
      if (!(error instanceof EngineError)) throw error;
      const member = /worker nodes|unlock|leader|certificate|deadline/i.test(error.message);
      return member ? { kind: "member", reason: error.message } : { kind: "single" };
    },
  );

export async function chooseTarget(
  engine: Engine,
  role: Role,
  project: string,
  { asked, writes }: { readonly asked?: TargetName; readonly writes: boolean },
): Promise<TargetName> {
  const stack = stackLabel(project);
  if (role.kind !== "manager") {
    if (role.kind === "member" && (asked === "swarm" || (await listContainers(engine, stack)).length > 0))
      throw refusal(
        `Project ${project} needs a Swarm manager. ${role.reason}`,
        "Choose one with DOCKER_HOST or --context.",
      );
    if (asked === "swarm")
      throw refusal(
        "This engine is not in a Swarm.",
        "Run `docker swarm init`, or choose a manager with DOCKER_HOST or --context.",
      );
    return "host";
  }
  const [hasRecords, services, containers, hostRecords, volumes] = await Promise.all([
    configRecordsExist(engine, project),
    listServices(engine, { label: [stack] }),
    listContainers(engine, projectLabel(project)),
    Promise.all((["history", "objects", "secrets"] as const).map(networkRecords(engine, project).list)),
    listSwarmObjects(engine, "config", { label: [`${SWARM_LABEL.dataFor}=${project}`] }),
  ]);
  // An image that Compose built passes its project label on to every task, but never a container number.
  const plain = containers.some(({ Labels }) => Labels[COMPOSE_LABEL.number]);
  if (hasRecords || (services.length > 0 && !plain)) {
    if (asked === "host") {
      const how = hasRecords ? "docker orchestrate down" : `docker stack rm ${project}`;
      throw refusal(
        `Project ${project} runs on the Swarm. Nothing was changed.`,
        `To move it to plain containers, run \`${how}\` first.`,
      );
    }
    if (!hasRecords && !asked && writes)
      throw refusal(
        `Project ${project} runs as a Swarm stack. Nothing was changed.`,
        "`docker orchestrate deploy --target swarm` takes it over.",
      );
    return "swarm";
  }
  const onHost = plain || hostRecords.flat().length > 0;
  if (asked === "swarm" && onHost) {
    throw refusal(
      `Project ${project} runs as plain containers on this engine. Nothing was changed.`,
      "To move it, run `docker orchestrate down` first, which keeps its volumes. Or use another name with -p.",
    );
  }
  // After `down` its volumes are still on their nodes, and a plain container would start with empty ones.
  return asked ?? (volumes.length > 0 && !onHost ? "swarm" : "host");
}

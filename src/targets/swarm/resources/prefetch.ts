// Under stop-first, Swarm stops the old task before it knows that the node can get the new image. So it is pulled first.

import { deleteService, listNodes, listTasks, saveService } from "#docker";
import { LABEL, stepOf, type Task } from "#model";
import type { Host } from "#targets/shared/target";
import { digest, refusal, sleep } from "#util";
import type { SwarmAssessment } from "../assess.ts";
import { isLost, nodeName } from "../nodes.ts";
import type { SwarmFacts } from "../plan.ts";
import { hasEnded, versionOf } from "../tasks.ts";
import { specOf } from "../translate/spec.ts";
import { lacksImage, reasonOf } from "../update/failures.ts";
import { POLL_MS } from "../update/submit.ts";
import { registryHeaders } from "./credentials.ts";

/** With no node to run on, the job gets no task at all. */
const FIRST_TASK_MS = 10_000;

/** Has every node that may run the service pull its image, by a job whose command does not exist, so nothing runs. */
export async function prefetchImage(cluster: Host, facts: SwarmFacts, assessment: SwarmAssessment): Promise<void> {
  const { engine, project, emit, signal } = cluster;
  const { goal, observed, dataNode } = facts;
  const { pinned } = goal;
  const service = goal.workload.name;
  const step = stepOf(assessment.plan, service);
  if (assessment.singleNode || !pinned || !observed || step?.action !== "update" || step.order !== "stop-first") return;
  if (versionOf(observed.service.Spec.TaskTemplate).imageId === pinned.imageId) return;

  const spec = specOf({ ...goal, pinned, dataNode }, 0);
  const { ContainerSpec, Placement } = spec.TaskTemplate;
  const { Image } = ContainerSpec;
  const Name = `orchestrate-pull-${digest(spec.Name).slice(0, 16)}`;

  const body = {
    Name,
    Labels: { [LABEL.helper]: project },
    Mode: { GlobalJob: {} },
    TaskTemplate: {
      ContainerSpec: { Image, Command: ["/docker-orchestrate-only-pulls"] },
      Placement: { Constraints: Placement?.Constraints, Platforms: Placement?.Platforms },
      RestartPolicy: { Condition: "none" },
    },
  };
  emit({ type: "progress", service, text: "getting its image onto the nodes, before a task is stopped" });
  // A killed run may have left one.
  await deleteService(engine, Name);
  const { ID } = await saveService(engine, body, await registryHeaders(cluster, Image));
  try {
    for (const deadline = Date.now() + FIRST_TASK_MS; ; await sleep(POLL_MS, signal)) {
      const [tasks, nodes] = await Promise.all([listTasks(engine, { service: [ID] }), listNodes(engine)]);
      const lacking = tasks.find(lacksImage);
      if (lacking) {
        const where = nodeName(nodes, lacking.NodeID);
        throw refusal(`Service ${service}, on ${where}: ${reasonOf(lacking)}. Nothing was changed.`);
      }
      const over = (task: Task): boolean => hasEnded(task) || Boolean(task.Status.Err) || isLost(nodes, task.NodeID);
      if (tasks.length > 0 ? tasks.every(over) : Date.now() > deadline) return;
    }
  } finally {
    await deleteService(engine, Name);
  }
}

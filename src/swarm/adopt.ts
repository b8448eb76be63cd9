// A service that `docker stack deploy` or `docker service update` set becomes a revision, so that undo can return to it.
import type { History } from "../model/history.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import type { Adoption } from "../model/target.ts";
import { DEFAULT_HISTORY_LIMIT, DEFAULT_STRATEGY, type Workload } from "../model/workload.ts";
import { isJob, onEveryNode } from "./api.ts";
import type { Observed } from "./cluster.ts";
import { has, isMidUpdate, isOurs, markOf, servingTasks } from "./tasks.ts";
import type { Template } from "./translate.ts";

export function adoptionOf(observed: Observed, hint: Workload | undefined, history: History): Adoption | undefined {
  const { name, service } = observed;
  const { Spec: spec } = service;
  const record = history.services[name];
  // One of ours that history has lost needs no revision: the next deploy finds it unchanged, or replaces it.
  if (
    isJob(spec) ||
    isOurs(spec.TaskTemplate) ||
    record?.revisions.some(({ pinned }) => has(spec.TaskTemplate, pinned))
  )
    return undefined;
  const { Image: reference, Env = [], Labels = {} } = spec.TaskTemplate.ContainerSpec;
  const { hash, imageId } = markOf(spec.TaskTemplate);
  const image = reference.replace(/@.*/, "");
  const environment = Object.fromEntries(Env.map((entry) => [entry.split("=", 1)[0], entry.replace(/^[^=]*=?/, "")]));
  const template: Template = {
    spec,
    image: { reference, id: imageId, volumes: [], hasCheck: false },
  };
  const serving = servingTasks(observed).length;
  const count = spec.Mode.Replicated?.Replicas ?? serving;
  return {
    workload: {
      name,
      image,
      definition: { image, environment, labels: Labels, ...(onEveryNode(spec) && { deploy: { mode: "global" } }) },
      resources: {},
      strategy: hint?.strategy ?? DEFAULT_STRATEGY,
      historyLimit: hint?.historyLimit ?? DEFAULT_HISTORY_LIMIT,
      hostHookKeys: [],
      reconstructed: true,
      clustered: true,
    },
    pinned: {
      hashes: [hash],
      imageId,
      imageDigest: reference.includes("@") ? reference : undefined,
      files: {},
      template,
    },
    origin: record?.origin ?? {
      directory: spec.Labels[COMPOSE_LABEL.directory] ?? "",
      files: spec.Labels[COMPOSE_LABEL.files]?.split(",") ?? [],
      envFiles: [],
    },
    count,
    ready: serving > 0 && !isMidUpdate(observed),
    createdAt: Date.parse(service.UpdatedAt),
  };
}

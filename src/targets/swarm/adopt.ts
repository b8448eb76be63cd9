// A service that `docker stack deploy` or `docker service update` set becomes a revision, so that undo can return to it.

import type { History, Workload } from "#model";
import { COMPOSE_LABEL, DEFAULT_HISTORY_LIMIT, DEFAULT_STRATEGY, parseEnvironment } from "#model";
import type { Adoption } from "#targets/shared/target";
import type { Observed } from "./cluster.ts";
import { hasIdentity, isJob, isMidUpdate, isOurs, onEveryNode, servingTasks, versionOf } from "./tasks.ts";

export function adoptionOf(observed: Observed, hint: Workload | undefined, history: History): Adoption | undefined {
  const { name, service } = observed;
  const { Spec: spec } = service;
  const record = history.services[name];
  // One of ours that history has lost needs no revision: the next deploy finds it unchanged, or replaces it.
  if (isJob(spec) || isOurs(spec.TaskTemplate)) return undefined;
  if (record?.revisions.some(({ pinned }) => hasIdentity(spec.TaskTemplate, pinned))) return undefined;
  const { Image: reference, Env, Labels = {} } = spec.TaskTemplate.ContainerSpec;
  const { hash, imageId } = versionOf(spec.TaskTemplate);
  const image = reference.replace(/@.*/, "");
  const environment = parseEnvironment(Env);
  const serving = servingTasks(observed).length;
  const count = spec.Mode.Replicated?.Replicas ?? serving;
  return {
    workload: {
      kind: "Compose",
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
      template: { spec, image: { reference, id: imageId, volumes: [], hasCheck: false } },
    },
    origin: record?.origin ?? {
      directory: spec.Labels[COMPOSE_LABEL.directory] ?? "",
      files: spec.Labels[COMPOSE_LABEL.files]?.split(",") ?? [],
      envFiles: [],
    },
    count,
    ready: serving > 0 && !isMidUpdate(observed),
    createdAt: Date.parse(service.UpdatedAt),
    startedBy: "a Swarm stack",
  };
}

import { environmentList } from "#model/definition";
import type { ReplicaRef } from "#model/plan";
import type { Host } from "#targets/shared/target";
import { failure } from "#util/errors";
import type { ResolvedTemplate } from "./clone.ts";
import { runHelper } from "./helper.ts";

/** Runs the service's `pre_start` hooks, each in a container of its own that has the replica's volumes and networks. */
export async function runPreStart(
  host: Host,
  { workload, template }: ResolvedTemplate,
  replica: ReplicaRef,
): Promise<void> {
  for (const hook of workload.definition.pre_start ?? []) {
    const Config = {
      Image: !hook.image || hook.image === workload.image ? template.Config.Image : hook.image,
      Cmd: hook.command,
      User: hook.user,
      WorkingDir: hook.working_dir,
      Env: environmentList({ ...workload.definition.environment, ...hook.environment }),
    };
    const HostConfig = {
      Privileged: hook.privileged,
      VolumesFrom: [replica.id],
      NetworkMode: template.HostConfig.NetworkMode,
    };
    const status = await runHelper(host, { Config, HostConfig, Endpoints: template.Endpoints }, (text) =>
      host.emit({ type: "output", service: workload.name, text }),
    );
    if (status !== 0) throw failure(`pre_start exited with status ${status}`);
  }
}

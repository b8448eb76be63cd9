import { logLines } from "../docker/exec.ts";
import { failure } from "../model/errors.ts";
import { LABEL } from "../model/labels.ts";
import type { ReplicaRef } from "../model/plan.ts";
import type { Pattern } from "./clone.ts";
import type { Host } from "./host.ts";
import { environmentList, removeReplica } from "./lifecycle.ts";

/** Runs the service's `pre_start` hooks, each in a container of its own that has the replica's volumes and networks. */
export async function runPreStart(host: Host, { workload, template }: Pattern, replica: ReplicaRef): Promise<void> {
  const { engine } = host;
  const { NetworkMode } = template.HostConfig;
  for (const hook of workload.definition.pre_start ?? []) {
    const body = {
      Image: !hook.image || hook.image === workload.image ? template.Config.Image : hook.image,
      Cmd: hook.command,
      User: hook.user,
      WorkingDir: hook.working_dir,
      Env: environmentList({ ...workload.definition.environment, ...hook.environment }),
      Labels: { [LABEL.helper]: host.project },
      HostConfig: { Privileged: hook.privileged, VolumesFrom: [replica.id], NetworkMode },
    };
    const { Id } = await engine.post<{ Id: string }>("/containers/create", { body });
    try {
      for (const [network, { Aliases }] of Object.entries(template.Endpoints)) {
        if (Aliases?.length && network !== NetworkMode)
          await engine.post(`/networks/${network}/connect`, { body: { Container: Id } });
      }
      await engine.post(`/containers/${Id}/start`);
      for await (const text of logLines(engine, { Id, Config: {} }, { follow: true }, host.signal)) {
        host.emit({ type: "output", service: workload.name, text });
      }
      host.signal.throwIfAborted();
      const { StatusCode } = await engine.post<{ StatusCode: number }>(`/containers/${Id}/wait`);
      if (StatusCode !== 0) throw failure(`pre_start exited with status ${StatusCode}`);
    } finally {
      await removeReplica(host, { id: Id, name: Id });
    }
  }
}

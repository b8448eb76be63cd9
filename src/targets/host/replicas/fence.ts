// A stopped container can be attached to a network that does not exist. Nothing can start it then: not
// `docker compose start`, and not a reboot. The fence is state in the engine, so it holds when our process is gone.

import { connectNetwork, containerIn, disconnectNetwork, EngineError, tolerate } from "#docker";
import type { Container, ReplicaRef } from "#model";
import type { Host } from "#targets/shared/target";
import { inspectPod } from "../pods/members.ts";

/** The engine's error names it: "network … not found". */
export const FENCE = "fenced-until-the-next-docker-orchestrate-deploy";

const isFenced = ({ NetworkSettings }: Container): boolean => FENCE in (NetworkSettings.Networks ?? {});

/**
 * `running`: something has started it again. `impossible`: it is on another container's network, and can have no other.
 * In a pod, those that join the sandbox cannot start without it.
 */
export async function fence(host: Host, replica: ReplicaRef): Promise<"fenced" | "running" | "impossible"> {
  const containers = [...(await inspectPod(host, replica)).values()];
  const holders = containers.filter(({ HostConfig }) => containerIn(HostConfig.NetworkMode).length === 0);
  if (containers.length > 0 && holders.length === 0) return "impossible";
  for (const { Id } of holders.filter((container) => !isFenced(container))) {
    try {
      await connectNetwork(host.engine, FENCE, Id);
    } catch (error) {
      // Only for a running container does the engine look the network up.
      if (!(error instanceof EngineError)) throw error;
      if (error.message.includes(FENCE)) return "running";
      if (!/No such container|marked for removal/i.test(error.message)) throw error;
    }
  }
  return "fenced";
}

export async function liftFence(host: Host, replica: ReplicaRef): Promise<void> {
  for (const { Id } of [...(await inspectPod(host, replica)).values()].filter(isFenced))
    await disconnectNetwork(host.engine, FENCE, Id).catch(tolerate(404));
}

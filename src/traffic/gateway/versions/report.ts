// Reads what gateways have counted, and changes nothing: a rollout may be steering them.

import { LABEL, type Replica, type ReplicaTraffic } from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import { sumTimed } from "#util";
import type { RouterContext } from "../../routers.ts";
import { GatewayShell } from "../runtime/shell.ts";
import { parseStatistics, statisticsCommand } from "../runtime/statistics.ts";
import { trafficIn } from "./tally.ts";

export async function readTraffic(
  { engine, project }: Pick<RouterContext, "engine" | "project">,
  replicas: readonly Replica[],
  all: readonly Replica[],
): Promise<Map<string, ReplicaTraffic> | undefined> {
  const readings = all
    .filter(({ labels, state }) => labels[LABEL.gatewayFor] && state === "running")
    .flatMap((gateway) => {
      const network = Object.keys(gateway.networks).find((name) => isAdmissionNetwork(project, name)) ?? "";
      const holders = new Map(
        replicas.flatMap(({ id, networks }) =>
          networks[network]?.address ? [[networks[network].address, id] as const] : [],
        ),
      );
      if (holders.size === 0) return [];
      const shell = new GatewayShell(engine, gateway.id);
      return shell
        .run(async (send) => trafficIn(parseStatistics(await send(statisticsCommand(false))), holders))
        .finally(() => shell.close());
    });
  const gateways = await Promise.all(readings);
  if (gateways.length === 0) return undefined;
  return new Map(
    replicas.map(({ id }) => {
      const parts = gateways.flatMap((traffic) => traffic.get(id) ?? []);
      return [id, { ...sumTimed(parts), share: Math.max(0, ...parts.map(({ share }) => share)) }];
    }),
  );
}

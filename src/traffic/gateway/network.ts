// Creates a gateway's own network on one host. An engine's default pools hold only about 30 networks, so all gateways
// share one of them.
import { createNetwork, type Engine, EngineError, inspectNetwork, listNetworks, removeNetwork } from "#docker";
import { COMPOSE_LABEL, LABEL } from "#model";
import { subnetsOverlap } from "#util";

const PREFIX = 24;

/** The subnets of our size in a block. None for one that is no larger. */
export function partsOf(block: string): string[] {
  const [a, b, c = 0, , bits = PREFIX] = block.split(/[./]/).map(Number);
  const count = bits < PREFIX ? Math.min(2 ** (PREFIX - bits), 256) : 0;
  return Array.from({ length: count }, (_, n) => `${a}.${b}.${c + n}.0/${PREFIX}`);
}

export async function createGatewayNetwork(engine: Engine, project: string, Name: string): Promise<void> {
  // With these, Compose takes it for its own.
  const Labels = { [COMPOSE_LABEL.project]: project, "com.docker.compose.network": Name.slice(project.length + 1) };
  const request = { Name, Labels, Internal: true };
  const createIn = async (block: string, taken: readonly string[]): Promise<boolean> => {
    for (const Subnet of partsOf(block).filter((part) => !taken.some((other) => subnetsOverlap(other, part)))) {
      try {
        await createNetwork(engine, {
          ...request,
          Labels: { ...Labels, [LABEL.block]: block },
          IPAM: { Config: [{ Subnet }] },
        });
        return true;
      } catch (error) {
        // Another project has just taken it.
        if (!(error instanceof EngineError && /overlap/i.test(error.message))) throw error;
      }
    }
    return false;
  };
  const networks = await listNetworks(engine);
  const taken = networks.flatMap(({ IPAM }) => IPAM.Config ?? []).flatMap(({ Subnet }) => Subnet ?? []);
  for (const block of new Set(networks.flatMap(({ Labels }) => Labels?.[LABEL.block] ?? [])))
    if (await createIn(block, taken)) return;

  // Only the engine knows its pools and the host's routes, so it picks the block.
  const id = await createNetwork(engine, request);
  const pools = (await inspectNetwork(engine, id))?.IPAM.Config ?? [];
  const block = pools.find(({ Subnet }) => Subnet?.includes("."))?.Subnet ?? "";
  if (partsOf(block).length === 0) return;
  await removeNetwork(engine, id);
  if (!(await createIn(block, []))) await createNetwork(engine, request);
}

import { POD } from "#kinds/all";
import { type Context, withProject } from "#session";
import { PODS } from "#views/objects/pods";
import type { ProcessView } from "#views/overview/processes";
import { survey } from "#views/survey";
import { named } from "./get.ts";

/** The pods of `get`, with Services' gateways and the containers of `run`. */
export function ps(context: Context, names: readonly string[]): Promise<ProcessView[]> {
  return withProject(context, "reads", async (session) => {
    const [surveyed, oneOffs] = await Promise.all([survey(session), session.target.oneOffs()]);
    const runs = oneOffs.map((one) => ({ name: one.service, replicas: [one] }));
    const found = { ...surveyed, deployments: [...surveyed.services, ...runs] };
    return named(found, POD, await PODS.list(found), names).map((pod) => ({
      ...pod,
      oneOff: oneOffs.some(({ id }) => id === pod.id),
    }));
  });
}

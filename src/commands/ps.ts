import { POD } from "#kinds/all";
import { type Context, withProject } from "#session";
import { PODS } from "#views/objects/pods";
import type { ProcessView } from "#views/overview/processes";
import { ownData, survey } from "#views/survey";
import { notFound, picks } from "./objects/selection.ts";

/** The pods of `get`, with Services' gateways and the containers of `run`. */
export function ps(context: Context, names: readonly string[]): Promise<ProcessView[]> {
  return withProject(context, "reads", async (session) => {
    const [surveyed, oneOffs] = await Promise.all([survey(session), session.target.oneOffs()]);
    const runs = oneOffs.map((one) => ({ name: one.service, replicas: [one] }));
    const deployments = [...surveyed.services, ...runs];
    const pods = await PODS.list({ ...surveyed, deployments });
    const unknown = names.find((name) => ![...pods, ...deployments].some((item) => picks(item, name)));
    if (unknown !== undefined) throw notFound(session.project, POD, unknown);
    return pods
      .filter((pod) => names.length === 0 || names.some((name) => picks(pod, name)))
      .map((pod) => ({ ...ownData(pod), oneOff: oneOffs.some(({ id }) => id === pod.id) }));
  });
}

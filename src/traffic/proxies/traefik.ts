import { traefikLabels } from "#model";
import type { Router } from "#rollout/seams";
import type { RouterContext } from "../routers.ts";

/** Traefik applies changes at most every 2 s. */
const NOTICE_MS = 2500;

/** Traefik finds replicas by their labels, by itself, so it only needs time. */
export const traefikRouter = ({ workload }: RouterContext): Partial<Router> => ({
  noticeMs(outgoing) {
    // The old replica's labels count too: they may just have moved to a gateway, which Traefik has yet to see.
    const routed = [workload.definition, ...outgoing].some(
      ({ labels }) => Object.keys(traefikLabels(labels)).length > 0,
    );
    return routed && outgoing.length > 0 ? NOTICE_MS : 0;
  },
});

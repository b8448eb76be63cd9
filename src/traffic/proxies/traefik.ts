import { traefikLabels } from "#model";
import type { Router } from "#rollout/seams";
import type { RouterContext } from "../routers.ts";
import { type ReverseProxy, textAt } from "./proxy.ts";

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

export const TRAEFIK_SETTINGS = ["/etc/traefik", "/traefik.yml", "/traefik.yaml", "/traefik.toml"];

export const TRAEFIK: ReverseProxy = {
  name: "Traefik",
  runs: ({ image, command }) => /traefik(?!\/whoami)/i.test(`${image} ${command}`),
  async configuration(engine, { id, command }) {
    const settings = await textAt(engine, id, TRAEFIK_SETTINGS);
    const named = `${command}\n${settings}`.matchAll(/\b(?:filename|directory)\s*[=:]\s*["']?(\/[^\s"']+)/gi);
    return `${settings}\n${await textAt(
      engine,
      id,
      [...named].map(([, path = ""]) => path),
    )}`;
  },
};

import { COMPOSE_LABEL } from "#model";
import { EDGE_PROJECT } from "../edge/layout.ts";
import { CADDY } from "./caddy.ts";
import { NGINX } from "./nginx.ts";
import type { ReverseProxy, Signs } from "./proxy.ts";
import type { Reloadable } from "./reloadable.ts";
import { TRAEFIK } from "./traefik.ts";

/** The proxies that take a changed configuration up while they run. */
export const RELOADABLE: readonly Reloadable[] = [NGINX, CADDY];

/** The edge is left out: it calls only gateways. */
export const proxyIn = (signs: Signs): ReverseProxy | undefined =>
  signs.labels?.[COMPOSE_LABEL.project] === EDGE_PROJECT
    ? undefined
    : [...RELOADABLE, TRAEFIK].find((proxy) => proxy.runs(signs));

import { CADDY } from "./caddy.ts";
import { NGINX } from "./nginx.ts";
import type { ReverseProxy, Signs } from "./proxy.ts";
import type { Reloadable } from "./reloadable.ts";
import { TRAEFIK } from "./traefik.ts";

/** The proxies that take a changed configuration up while they run. */
export const RELOADABLE: readonly Reloadable[] = [NGINX, CADDY];

export const proxyIn = (signs: Signs): ReverseProxy | undefined =>
  [...RELOADABLE, TRAEFIK].find((proxy) => proxy.runs(signs));

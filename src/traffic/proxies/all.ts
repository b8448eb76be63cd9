import { CADDY } from "./caddy.ts";
import { NGINX } from "./nginx.ts";
import type { Reloadable } from "./reloadable.ts";

/** The proxies that take a changed configuration up while they run. */
export const RELOADABLE: readonly Reloadable[] = [NGINX, CADDY];

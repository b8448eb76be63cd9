// nginx keeps the addresses that it found when it loaded its configuration, so new containers need a reload.

import { exec } from "../docker/exec.ts";
import { gatewayName } from "../gateway/layout.ts";
import { failure, messageOf } from "../model/errors.ts";
import type { ServicePlan } from "../model/plan.ts";
import type { Replica } from "../model/replica.ts";
import { inspect, listReplicas } from "./containers.ts";
import type { Host } from "./host.ts";

/**
 * Signals the master, whatever its PID, and waits for a new worker: the reload itself returns at once.
 * With `pid: host` it sees other containers' processes too, which their control group tells apart.
 */
const RELOAD_NGINX = `
own=$(cat /proc/self/cgroup)
pids() {
  for pid in $(grep -l "^nginx: $1" /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3); do
    [ "$(cat /proc/$pid/cgroup 2>/dev/null)" != "$own" ] || echo $pid
  done
}
masters=$(pids master); [ -n "$masters" ] || exit 0
before=" $(echo $(pids worker)) "
kill -HUP $masters || exit 1
for try in $(seq 100); do
  for pid in $(pids worker); do case $before in *" $pid "*) ;; *) exit 0 ;; esac; done
  sleep 0.05
done
echo "it did not take its configuration; see its log"; exit 1`;

/** A reload closes idle client connections, so behind a gateway it is only for an nginx that goes round it. */
export async function reloadNginx(host: Host, plan: ServicePlan, gated: boolean): Promise<void> {
  const reload = async (proxy: Replica): Promise<void> => {
    if (gated && !(await reachesDirectly(host, proxy, plan.service))) return;
    const { status, output } = await exec(host.engine, proxy.id, ["sh", "-c", RELOAD_NGINX]);
    if (status !== 0) throw failure(output.trim());
  };
  const warn = (proxy: Replica, error: unknown): void =>
    host.emit({
      type: "warning",
      service: plan.service,
      text: `nginx in ${proxy.name} was not reloaded: ${messageOf(error)}`,
    });
  const proxies = (await Promise.all(plan.reloads.map((service) => listReplicas(host, service)))).flat();
  await Promise.all(
    proxies
      .filter(({ state }) => state === "running")
      .map((proxy) => reload(proxy).catch((error) => warn(proxy, error))),
  );
}

async function reachesDirectly({ engine }: Host, proxy: Replica, service: string): Promise<boolean> {
  const endpoints = Object.values((await inspect(engine, proxy.id))?.NetworkSettings.Networks ?? {});
  const linked = endpoints.some(({ Links }) =>
    Links?.some((link) => link.endsWith(`:${service}`) && link.includes(gatewayName(service))),
  );
  if (linked) return false;
  const { status, output } = await exec(engine, proxy.id, ["nginx", "-T"]);
  return status !== 0 || output.split(/[\s;:/"']+/).includes(service);
}

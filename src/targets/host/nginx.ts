// nginx keeps the addresses that it found when it loaded its configuration, so new containers need a reload.

import { inspectContainer } from "#docker/containers";
import { exec } from "#docker/exec";
import type { ReplicaRef, ServicePlan } from "#model/plan";
import { isNginx } from "#model/programs";
import type { ForeignContainer } from "#model/replica";
import { networkNames } from "#model/traits";
import type { ServiceFacts } from "#plan/service";
import { portsUsed } from "#traffic/expose/nginx-clients";
import { gatewayName } from "#traffic/gateway/layout";
import { failure, messageOf } from "#util/errors";
import type { Host } from "./host.ts";
import { listReplicas } from "./replicas/list.ts";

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

export async function signalNginx({ engine }: Host, container: string): Promise<void> {
  const { status, output } = await exec(engine, container, ["sh", "-c", RELOAD_NGINX]);
  if (status !== 0) throw failure(output.trim());
}

/** A reload closes idle client connections, so behind a gateway it is only for an nginx that goes round it. */
export async function reloadNginx(host: Host, plan: ServicePlan, gated: boolean): Promise<void> {
  const reload = async (proxy: ReplicaRef): Promise<void> => {
    if (!gated || (await reachesDirectly(host, proxy, plan.service))) await signalNginx(host, proxy.id);
  };
  const warn = (proxy: ReplicaRef, error: unknown): void =>
    host.emit({
      type: "warning",
      service: plan.service,
      text: `nginx in ${proxy.name} was not reloaded: ${messageOf(error)}`,
    });
  const own = (await Promise.all(plan.reloads.map((service) => listReplicas(host, service)))).flat();
  await Promise.all([
    ...own
      .filter(({ state }) => state === "running")
      .map((proxy) => reload(proxy).catch((error) => warn(proxy, error))),
    ...(plan.foreignReloads ?? []).map((proxy) => signalNginx(host, proxy.id).catch((error) => warn(proxy, error))),
  ]);
}

/** Marks another project's nginx with those of the services that it reaches, and names in its configuration. */
export async function withUpstreams(
  { engine }: Host,
  foreigner: ForeignContainer,
  services: readonly ServiceFacts[],
): Promise<ForeignContainer> {
  const near = services.filter(({ goal, replicas }) =>
    [...networkNames(goal.workload), ...replicas.flatMap(({ networks }) => Object.keys(networks))].some(
      (name) => foreigner.networks[name],
    ),
  );
  if (!foreigner.live || !isNginx(foreigner) || near.length === 0) return foreigner;
  const { output } = await exec(engine, foreigner.id, ["nginx", "-T"]).catch(() => ({ output: "" }));
  // It prints no configuration while one of its upstreams is down, but names that one.
  const names = (name: string): boolean =>
    portsUsed(output.replace(/#.*/g, ""), name).length > 0 || output.includes(`host not found in upstream "${name}`);
  const proxiesTo = near
    .filter(({ goal: { workload }, replicas, nameOf }) =>
      [
        workload.name,
        nameOf(1),
        ...Object.values(workload.definition.networks ?? {}).flatMap((network) => network?.aliases ?? []),
        ...replicas.flatMap(({ name, joined = [] }) => [name, ...joined.flatMap(({ aliases }) => aliases)]),
      ]
        // The engine also answers to NAME.NETWORK.
        .flatMap((name) => [name, ...Object.keys(foreigner.networks).map((network) => `${name}.${network}`)])
        .some(names),
    )
    .map(({ goal }) => goal.workload.name);
  return { ...foreigner, proxiesTo };
}

async function reachesDirectly({ engine }: Host, proxy: ReplicaRef, service: string): Promise<boolean> {
  const endpoints = Object.values((await inspectContainer(engine, proxy.id))?.NetworkSettings.Networks ?? {});
  const linked = endpoints.some(({ Links }) =>
    Links?.some((link) => link.endsWith(`:${service}`) && link.includes(gatewayName(service))),
  );
  if (linked) return false;
  const { status, output } = await exec(engine, proxy.id, ["nginx", "-T"]);
  return status !== 0 || output.split(/[\s;:/"']+/).some((word) => `${word}.`.startsWith(`${service}.`));
}

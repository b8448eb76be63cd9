// nginx keeps the addresses that it found when it loaded its configuration, so new containers need a reload.
import { type Engine, exec, inspectContainer } from "#docker";
import type { ReplicaRef } from "#model";
import type { Router } from "#rollout/seams";
import { failure, messageOf } from "#util";
import { gatewayName } from "../gateway/layout.ts";
import type { RouterContext } from "../routers.ts";
import type { Reloadable } from "./reloadable.ts";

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

async function signalNginx(engine: Engine, container: string): Promise<void> {
  const { status, output } = await exec(engine, container, ["sh", "-c", RELOAD_NGINX]);
  if (status !== 0) throw failure(output.trim());
}

/** A reload closes idle client connections, so behind a gateway it is only for an nginx that bypasses it. */
export const nginxRouter = (context: RouterContext, gateway: { readonly present: boolean }): Partial<Router> => ({
  async refresh() {
    const { engine, plan, emit } = context;
    const reload = async (proxy: ReplicaRef, always: boolean): Promise<void> => {
      try {
        if (always || (await reachesDirectly(engine, proxy, plan.service))) await signalNginx(engine, proxy.id);
      } catch (error) {
        const text = `nginx in ${proxy.name} was not reloaded: ${messageOf(error)}`;
        emit({ type: "warning", service: plan.service, text });
      }
    };
    const own = (await Promise.all(plan.reloads.map((service) => context.listReplicas(service)))).flat();
    await Promise.all([
      ...own.filter(({ state }) => state === "running").map((proxy) => reload(proxy, !gateway.present)),
      ...(plan.foreignReloads ?? []).map((proxy) => reload(proxy, true)),
    ]);
  },
});

/** Any mention of the name counts, unlike in `callsIn`: a needless reload is cheap, and a missed one loses requests. */
async function reachesDirectly(engine: Engine, proxy: ReplicaRef, service: string): Promise<boolean> {
  const endpoints = Object.values((await inspectContainer(engine, proxy.id))?.NetworkSettings.Networks ?? {});
  const linked = endpoints.some(({ Links }) =>
    Links?.some((link) => link.endsWith(`:${service}`) && link.includes(gatewayName(service))),
  );
  if (linked) return false;
  const { status, output } = await exec(engine, proxy.id, ["nginx", "-T"]);
  return status !== 0 || output.split(/[\s;:/"']+/).some((word) => `${word}.`.startsWith(`${service}.`));
}

const PROGRAM = "nginx|openresty";

export const NGINX: Reloadable = {
  name: "nginx",
  runs: ({ image = "", command, labels }) =>
    new RegExp(PROGRAM, "i").test(`${image} ${command} ${labels?.maintainer}`) && !/exporter/.test(image),
  async configuration(engine, { id }) {
    const { output } = await exec(engine, id, ["nginx", "-T"]).catch(() => ({ output: "" }));
    // It prints no configuration while one of its upstreams is down, but names that one.
    return output.replace(/host not found in upstream "([^"]+)"/, "\nserver $1;");
  },
  folders: /^\/(etc\/nginx|usr\/local\/openresty\/nginx\/conf)(\/|$)/,
  command: new RegExp(String.raw`^(\S*entrypoint\S* )?(\S*/)?(${PROGRAM})( |$)`),
  checking: (command) => [...command, "-t"],
  // The official image renders its templates, and runs its scripts, only at a start.
  takesUp: async (_engine, _replica, { target }, inPlace) => inPlace && !/template|docker-entrypoint/.test(target),
  reload: (engine, { id }) => signalNginx(engine, id),
};

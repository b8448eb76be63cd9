// Only the engine sees the result of an `exec` probe, and a gateway cannot ask the engine. So the probe runs through a
// script that leaves its result in a volume, from which the pod's sandbox reports it.
import { createVolume } from "#docker";
import {
  COMPOSE_LABEL,
  type HealthcheckDefinition,
  LABEL,
  type MountSpec,
  type Pod,
  type PodContainer,
  PROBES_PATH,
} from "#model";
import type { Host } from "#targets/shared/target";

const hasExecProbe = ({ readiness }: PodContainer): boolean => readiness?.handler.kind === "exec";

/** It takes a sandbox, so only a pod does that has a Service, or a port for one. */
export const reportsExecProbes = ({ containers }: Pod, picked: boolean): boolean =>
  containers.some(hasExecProbe) && (picked || containers.some(({ ports }) => ports.length > 0));

/**
 * A failure is counted first, since the engine kills a probe that takes too long. A mark is not written again, which
 * would empty it for a moment. It uses only the shell's own commands.
 */
const WRAPPER = `state=${PROBES_PATH}/$1 limit=$2 pod=$3; shift 3
count=0; [ ! -s $state.count ] || read count <$state.count
unready() { [ $count -lt $limit ] || [ -s $state.unready ] || echo $pod >$state.unready; }
unready
count=$((count + 1)); echo $count >$state.count
"$@"; status=$?
if [ $status = 0 ]; then : >$state.count; : >$state.unready; else unready; fi
exit $status`;

/** For the sandbox, where the volume is /tmp. The app's image may have no shell, so it gets BusyBox, with Alpine's loader. */
export const INSTALL_WRAPPER = `cd /tmp; [ -e probe ] || {
  cp "$(readlink -f /bin/sh)" sh; cp /lib/ld-musl-* loader 2>/dev/null && loader='${PROBES_PATH}/loader '
  { echo "#!\${loader}${PROBES_PATH}/sh"; echo '${WRAPPER}'; } >draft; chmod 755 draft; mv draft probe
}`;

export function reportingCheck(container: PodContainer, alias: string): HealthcheckDefinition | undefined {
  const { name, readiness, definition } = container;
  if (readiness?.handler.kind !== "exec") return definition.healthcheck;
  const wrapper = [`${PROBES_PATH}/probe`, name, String(readiness.failures), alias];
  return { ...definition.healthcheck, test: ["CMD", ...wrapper, ...readiness.handler.command] };
}

export const probeMounts = (container: PodContainer, volume: string): MountSpec[] =>
  hasExecProbe(container)
    ? [{ Type: "volume", Source: volume, Target: PROBES_PATH, VolumeOptions: { NoCopy: true } }]
    : [];

export async function createProbeVolume({ engine, project }: Host, pod: string): Promise<string> {
  const Labels = { [COMPOSE_LABEL.project]: project, [LABEL.probes]: pod };
  return (await createVolume(engine, { Name: `${project}_${pod}_probes`, Labels })).Name;
}

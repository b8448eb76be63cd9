// Volumes, bind mounts and tmpfs as Swarm's mounts. Pure.

import type { MountDefinition, MountSpec, Workload } from "#model";
import { anonymousPaths, podOf, STACK_LABEL, serviceName } from "#model";
import { digest } from "#util";
import { cannot } from "./refusals.ts";

function bytes(service: string, size: unknown): number | undefined {
  if (size === undefined) return undefined;
  const [, amount, unit = ""] = /^(\d+)([kmg])?b?$/i.exec(String(size)) ?? [];
  if (!amount) throw cannot(service, `the size ${size} in tmpfs`, "Write one like 64m.");
  return Number(amount) * 1024 ** (unit ? "kmg".indexOf(unit.toLowerCase()) + 1 : 0);
}

function declaredMount(project: string, { name, resources }: Workload, mount: MountDefinition): MountSpec {
  const { type, source, target, read_only, bind, volume, tmpfs } = mount;
  const base = { Type: type, Source: source, Target: target, ReadOnly: read_only };
  if (type === "bind")
    return { ...base, BindOptions: bind?.propagation ? { Propagation: bind.propagation } : undefined };
  if (type === "tmpfs") return { ...base, TmpfsOptions: { SizeBytes: bytes(name, tmpfs?.size), Mode: tmpfs?.mode } };
  const { name: Source = source, external, driver, driver_opts, labels } = resources.volumes?.[source ?? ""] ?? {};
  const VolumeOptions = {
    NoCopy: volume?.nocopy,
    Subpath: volume?.subpath,
    Labels: external ? undefined : { ...labels, [STACK_LABEL.namespace]: project },
    DriverConfig: driver || driver_opts ? { Name: driver ?? "local", Options: driver_opts } : undefined,
  };
  return { ...base, Source, VolumeOptions };
}

function tmpfsMount(service: string, entry: string): MountSpec {
  const [Target = "", text = ""] = entry.split(":");
  const options = new Map(text.split(",").map((option) => [option.split("=")[0], option.split("=")[1]]));
  const mode = options.get("mode");
  const TmpfsOptions = {
    SizeBytes: bytes(service, options.get("size")),
    Mode: mode ? Number.parseInt(mode, 8) : undefined,
    Options: options.has("exec") ? [["exec"]] : undefined,
  };
  return { Type: "tmpfs", Target, ReadOnly: options.has("ro") || undefined, TmpfsOptions };
}

/** Swarm deletes an anonymous volume with its task, so each slot gets a named one. A job's and a pod's are scratch. */
export function swarmMounts(project: string, workload: Workload, imageVolumes: readonly string[]): MountSpec[] {
  const { name, definition, oneShot } = workload;
  const scratch = oneShot || podOf(workload);
  const named = (definition.volumes ?? []).filter(({ type, source }) => type !== "volume" || source || scratch);
  const kept = (scratch ? [] : anonymousPaths(definition, imageVolumes)).map((path) => ({
    Type: "volume",
    Source: `${serviceName(project, name)}.{{.Task.Slot}}.${digest(path).slice(0, 8)}`,
    Target: path,
    VolumeOptions: { Labels: { [STACK_LABEL.namespace]: project } },
  }));
  const shared = definition.shm_size ? [`/dev/shm:size=${definition.shm_size}`] : [];
  return [
    ...named.map((mount) => declaredMount(project, workload, mount)),
    ...kept,
    ...[...(definition.tmpfs ?? []), ...shared].map((entry) => tmpfsMount(name, entry)),
  ];
}

// The objects of manifests, in kubectl's layout.
import type { DeploymentDescription } from "#commands/describe";
import type { Listing } from "#commands/get";
import type { ObjectView, ServiceView } from "#commands/kube-get";
import type { DeploymentManifest } from "#sources/kubernetes/schema";
import { type ContainerView, labelsText } from "./containers.ts";
import { type Column, columns, fields, section, several } from "./layout.ts";
import { age } from "./text.ts";

const name: Column<{ name: string }> = ["NAME", (item) => item.name];
const created: Column<{ created: string }> = ["AGE", (item) => age(item.created)];
const data: Column<ObjectView> = ["DATA", ({ sizes }) => Object.keys(sizes).length];

export const serviceTable = (items: readonly ServiceView[], wide: boolean): string =>
  columns(
    items,
    [
      name,
      ["TYPE", ({ type }) => type],
      ["CLUSTER-IP", ({ address }) => address],
      ["EXTERNAL-IP", ({ type }) => (type === "LoadBalancer" ? "0.0.0.0" : undefined)],
      [
        "PORT(S)",
        ({ ports }) => ports.map(({ port, nodePort }) => `${port}${nodePort ? `:${nodePort}` : ""}/TCP`).join(","),
      ],
      created,
      ["SELECTOR", ({ selector }) => labelsText(selector).join(","), "wide"],
    ],
    wide,
  );

export const OBJECT_COLUMNS: Readonly<Record<string, readonly Column<ObjectView>[]>> = {
  configmaps: [name, data, created],
  secrets: [name, ["TYPE", ({ type }) => type], data, created],
  persistentvolumeclaims: [
    name,
    ["STATUS", ({ volume }) => (volume ? "Bound" : "Pending")],
    ["VOLUME", ({ volume }) => volume],
    created,
  ],
};

export function containersText(containers: readonly ContainerView[]): string {
  const one = (container: ContainerView): string => {
    const { state, exitCode, ready, restarts, id } = container;
    const life = [
      ["Container ID", id],
      ["State", exitCode === undefined ? state : `exited with status ${exitCode}`],
      ["Ready", String(ready)],
      ["Restart Count", restarts],
    ] as const;
    const mounts = container.mounts.map(
      ({ target, volume, readOnly }) => `${target} from ${volume} (${readOnly ? "ro" : "rw"})`,
    );
    return section(
      container.name,
      fields([
        ["Image", container.image],
        ["Ports", container.ports.join(", ") || undefined],
        ...(state ? life : []),
        ...several("Probes", container.probes),
        ...several("Environment", container.environment),
        ...several("Mounts", mounts),
      ]),
    );
  };
  const [inits, apps] = [
    containers.filter(({ role }) => role !== "app"),
    containers.filter(({ role }) => role === "app"),
  ];
  return [
    ...(inits.length > 0 ? [section("Init Containers", inits.map(one).join("\n"))] : []),
    section("Containers", apps.map(one).join("\n")),
  ].join("\n");
}

export function deploymentText(deployment: DeploymentDescription, revisions: string): string {
  const { strategy, desired, upToDate, ready, replicaSets, events, state, paused, limits } = deployment;
  const { metadata, spec } = deployment.manifest as DeploymentManifest;
  const total = replicaSets.reduce((sum, { current }) => sum + current, 0);
  const sets = (wanted: boolean): string | undefined =>
    replicaSets
      .filter((set) => set.revisions.includes(deployment.revision ?? 0) === wanted)
      .map((set) => `${set.name} (${set.current}/${set.desired} replicas created)`)
      .join(", ") || undefined;
  const rolling = spec.strategy?.type !== "Recreate";
  const message = (text: string): string => text.replace(/^scaled (up|down) /, "Scaled $1 replica set ");
  return [
    fields([
      ["Name", deployment.name],
      ["Namespace", deployment.project],
      ["CreationTimestamp", deployment.created],
      ...several("Labels", labelsText(metadata.labels)),
      ...several(
        "Annotations",
        Object.entries(metadata.annotations ?? {}).map(([key, value]) => `${key}: ${value}`),
      ),
      ["Selector", deployment.selector],
      [
        "Replicas",
        `${desired} desired | ${upToDate} updated | ${total} total | ${ready} available | ${Math.max(0, Math.max(desired, total) - ready)} unavailable`,
      ],
      ["State", `${state}${paused && state !== "paused" ? ", paused" : ""}`],
      ["StrategyType", rolling ? "RollingUpdate" : "Recreate"],
      ["MinReadySeconds", spec.minReadySeconds ?? 0],
      ...(rolling
        ? [
            [
              "RollingUpdateStrategy",
              `${limits?.maxUnavailable} max unavailable, ${limits?.maxSurge} max surge`,
            ] as const,
          ]
        : []),
      ...(strategy?.notes ?? []).map((note) => ["", note] as const),
    ]),
    section(
      "Pod Template",
      [
        fields(several("Labels", labelsText(spec.template.metadata?.labels))),
        containersText(deployment.containers ?? []),
      ].join("\n"),
    ),
    fields([
      ["OldReplicaSets", sets(false)],
      ["NewReplicaSet", sets(true)],
    ]),
    section("Revisions", revisions),
    section(
      "Events",
      events.length > 0 &&
        columns(events, [
          ["Type", ({ text }) => (text.includes(" failed: ") ? "Warning" : "Normal")],
          ["Reason", ({ text }) => (text.startsWith("scaled ") ? "ScalingReplicaSet" : "Rollout")],
          ["Age", ({ time }) => age(time)],
          ["Message", ({ text }) => message(text)],
        ]),
    ),
  ].join("\n");
}

/** The description of each item of a kind that has no more to show than its listing knows. */
export function detailText(listing: Listing): string[] {
  const head = (item: { name: string; labels?: Readonly<Record<string, string>> }): Parameters<typeof fields>[0] => [
    ["Name", item.name],
    ...several("Labels", labelsText(item.labels)),
  ];
  if (listing.kind === "deployments" || listing.kind === "pods") return [];
  if (listing.kind === "replicasets") {
    return listing.items.map((set) =>
      [
        fields([
          ...head(set),
          ["Controlled By", `Deployment/${set.deployment}`],
          ["Replicas", `${set.current} current / ${set.desired} desired`],
        ]),
        set.containers ? containersText(set.containers) : fields([["Image", set.image]]),
      ].join("\n"),
    );
  }
  if (listing.kind === "services") {
    return listing.items.map((service) =>
      fields([
        ...head(service),
        ["Selector", labelsText(service.selector).join(",")],
        ["Type", service.type],
        ["IP", service.address],
        ...service.ports.flatMap(({ port, targetPort = port, nodePort }) => [
          ["Port", `${port}/TCP`] as const,
          ["TargetPort", `${targetPort}/TCP`] as const,
          ...(nodePort ? [["NodePort", `${nodePort}/TCP`] as const] : []),
        ]),
        ["Endpoints", service.endpoints.join(",") || undefined],
      ]),
    );
  }
  return listing.items.map((item) =>
    fields([
      ...head(item),
      ...(listing.kind === "persistentvolumeclaims"
        ? [["Volume", item.volume] as const]
        : several(
            "Data",
            Object.entries(item.sizes).map(([key, bytes]) => `${key}: ${bytes} bytes`),
          )),
    ]),
  );
}

// What the commands that only read have found, as text.

import type { DeploymentDescription, Description, PodDescription } from "#commands/describe";
import type { Listing } from "#commands/get";
import type { HistoryView, RevisionView } from "#commands/rollout/history";
import { describeStatus, type StatusView } from "#commands/rollout/status";
import { formatDuration } from "#util/duration";
import { labelsText, type TemplateView } from "./containers.ts";
import { containersText, deploymentText as manifestText, OBJECT_COLUMNS, serviceTable } from "./kube-views.ts";
import { type Column, columns, fields, section, several } from "./layout.ts";
import { age, colouredDiff, inert, type Paint, table } from "./text.ts";

export function listingText(listing: Listing, wide: boolean): string {
  const name: Column<{ name: string }> = ["NAME", (item) => item.name];
  const created: Column<{ created: string }> = ["AGE", (item) => age(item.created)];
  if (listing.kind === "services") return serviceTable(listing.items, wide);
  if (listing.kind !== "deployments" && listing.kind !== "replicasets" && listing.kind !== "pods")
    return columns(listing.items, OBJECT_COLUMNS[listing.kind] ?? []);
  const apps = ({ containers }: TemplateView): TemplateView["containers"] =>
    containers?.filter(({ role }) => role === "app");
  const images: Column<TemplateView & { image: string }>[] = listing.items.some((item) => item.containers)
    ? [
        [
          "CONTAINERS",
          (item) =>
            apps(item)
              ?.map(({ name }) => name)
              .join(","),
          "wide",
        ],
        [
          "IMAGES",
          (item) =>
            apps(item)
              ?.map(({ image }) => image)
              .join(",") ?? item.image,
          "wide",
        ],
        ["SELECTOR", ({ selector }) => selector, "wide"],
      ]
    : [["IMAGES", (item) => item.image, "wide"]];
  if (listing.kind === "deployments") {
    return columns(
      listing.items,
      [
        name,
        ["READY", ({ ready, desired }) => `${ready}/${desired}`],
        ["UP-TO-DATE", ({ upToDate }) => upToDate],
        ["AVAILABLE", ({ ready }) => ready],
        created,
        ...images,
        ["REVISION", ({ revision }) => revision, "wide"],
        ["STATE", ({ state, paused }) => (paused ? "paused" : state), "wide"],
      ],
      wide,
    );
  }
  if (listing.kind === "replicasets") {
    return columns(
      listing.items,
      [
        name,
        ["DESIRED", ({ desired }) => desired],
        ["CURRENT", ({ current }) => current],
        ["READY", ({ ready }) => ready],
        created,
        ...images,
        ["REVISIONS", ({ revisions }) => revisions.join(",") || undefined, "wide"],
      ],
      wide,
    );
  }
  return columns(
    listing.items,
    [
      name,
      [
        "READY",
        (pod) => {
          const all = pod.containers?.filter(({ role }) => role !== "init") ?? [pod];
          return `${all.filter(({ ready }) => ready).length}/${all.length}`;
        },
      ],
      ["STATUS", ({ status }) => status],
      ["RESTARTS", ({ restarts }) => restarts],
      created,
      ["IP", ({ addresses }) => addresses[0], "wide"],
      ["NODE", ({ node }) => node, "wide"],
      ["REVISION", ({ revision }) => revision, "wide"],
    ],
    wide,
  );
}

const revisionTable = (revisions: readonly RevisionView[]): string =>
  columns(revisions, [
    ["REVISION", ({ revision, serving }) => `${revision}${serving ? " *" : ""}`],
    ["TIME", ({ time }) => time.replace(/\.\d+/, "")],
    ["USER", ({ user }) => user],
    ["IMAGE", ({ image }) => image],
    ["OUTCOME", ({ outcome }) => outcome],
    ["CHANGE-CAUSE", ({ cause }) => cause],
  ]);

export const historyText = ({ service, deployment, revisions, diff }: HistoryView, paint: Paint): string =>
  [
    deployment
      ? `deployment.apps/${service}\n${columns(revisions, [
          ["REVISION", ({ revision }) => revision],
          ["CHANGE-CAUSE", ({ cause }) => cause],
        ])}`
      : revisionTable(revisions),
    ...(diff === undefined ? [] : [colouredDiff(diff, paint)]),
  ].join("\n\n");

export const statusText = ({ services }: StatusView): string =>
  inert(
    services
      .map((status) =>
        status.deployment && status.state === "complete"
          ? `deployment "${status.service}" successfully rolled out`
          : `${status.service}: ${describeStatus(status)}`,
      )
      .join("\n"),
  );

function deploymentText(deployment: DeploymentDescription): string {
  const { strategy, desired, upToDate, ready, replicaSets, revisions, events } = deployment;
  if (deployment.manifest) return manifestText(deployment, revisionTable(revisions));
  return [
    fields([
      ["Name", deployment.name],
      ["Project", deployment.project],
      ["Image", deployment.image],
      ["Revision", deployment.revision],
      ["State", `${deployment.state}${deployment.paused && deployment.state !== "paused" ? ", paused" : ""}`],
      ["Replicas", `${desired} desired | ${upToDate} updated | ${ready} ready`],
      ...(strategy
        ? ([
            [
              "Strategy",
              `${strategy.order}, ${strategy.maxSurge} max surge, ${strategy.maxUnavailable} max unavailable`,
            ],
            ...strategy.notes.map((note) => ["", note] as const),
            [
              "Timing",
              `${formatDuration(strategy.delayMs)} between batches, monitor ${formatDuration(strategy.monitorMs)}`,
            ],
            ["On failure", `${strategy.onFailure}, beyond a ratio of ${strategy.maxFailureRatio}`],
            ["History limit", strategy.historyLimit],
          ] as const)
        : []),
    ]),
    section("Replica sets", replicaSets.length > 0 && listingText({ kind: "replicasets", items: replicaSets }, false)),
    section("Revisions", revisions.length > 0 && revisionTable(revisions)),
    section(
      "Events",
      events.length > 0 &&
        columns(events, [
          ["AGE", ({ time }) => age(time)],
          ["MESSAGE", ({ text }) => text],
        ]),
    ),
  ].join("\n");
}

function podText(pod: PodDescription): string {
  const list = (items: readonly string[]): string | undefined => items.join(", ") || undefined;
  if (pod.containers) {
    const head = fields([
      ["Name", pod.name],
      ["Namespace", pod.project],
      ["Start Time", pod.created],
      ...several("Labels", labelsText(pod.labels)),
      ["Status", pod.status],
      ["IP", list(pod.addresses)],
      ["Controlled By", `ReplicaSet/${pod.replicaSet}`],
      ["Revision", pod.revision],
    ]);
    return `${head}\n${containersText(pod.containers)}`;
  }
  return [
    fields([
      ["Name", pod.name],
      ["Project", pod.project],
      ["Node", pod.node],
      ["Deployment", pod.deployment],
      ["Replica set", pod.replicaSet],
      ["Revision", pod.revision],
      ["Created", pod.created],
      ["Status", pod.exitCode === undefined ? pod.status : `${pod.status} (exit status ${pod.exitCode})`],
      ["Ready", `${pod.ready}${pod.health ? ` (${pod.health})` : ""}`],
      ["Restarts", pod.restarts],
      ["Container ID", pod.id],
      ["Image", pod.image],
      ["Image ID", pod.imageId],
      ["IP", list(pod.addresses)],
      ["Host ports", list(pod.ports.map(({ address, port, protocol }) => `${address}:${port}/${protocol}`))],
      ["Environment", list(pod.variables)],
    ]),
    section(
      "Mounts",
      pod.mounts.length > 0 &&
        table(
          pod.mounts.map(({ target, source, type, writable }) => [
            target,
            `from ${type} ${source}`,
            writable ? "rw" : "ro",
          ]),
        ),
    ),
  ].join("\n");
}

export const descriptionText = (item: Description): string =>
  item.kind === "pod" ? podText(item) : deploymentText(item);

import { plural, unique } from "#util";
import { commitText } from "../history.ts";
import { type Column, tableOf } from "../layout.ts";
import { describeStatus } from "../status.ts";
import { age, inert } from "../text.ts";
import type { ProjectOverview, ServiceOverview } from "./project.ts";

const UNFINISHED = ["rolling", "failed", "rolled-back", "interrupted"];

/** What is out of the ordinary, in a word each. */
function conditions({ rollout, paused, maintenance, drift }: ServiceOverview): string[] {
  const state = rollout && UNFINISHED.includes(rollout.state) && rollout.state;
  return [
    state === "failed" ? "last deploy failed" : state,
    paused && "paused",
    rollout?.canary && "canary",
    maintenance && "maintenance",
    drift.length > 0 && "drift",
  ].filter((word) => typeof word === "string");
}

type Row = Pick<ServiceOverview, "commit" | "deployed" | "addresses">;

const LAST_COLUMNS: readonly Column<Row>[] = [
  ["COMMIT", ({ commit }) => (commit ? commitText(commit) : "-")],
  ["DEPLOYED", ({ deployed }) => (deployed ? `${age(deployed)} ago` : "-")],
  ["ADDRESSES", ({ addresses }) => addresses.join(", ")],
];

const serviceTable = tableOf<ServiceOverview>([
  ["SERVICE", ({ service }) => service],
  ["READY", ({ ready, desired }) => `${ready}/${desired}`],
  ["STATE", (service) => [service.health, ...conditions(service)].join(", ")],
  ["REVISION", ({ revision }) => revision ?? "-"],
  ...LAST_COLUMNS,
]);

function notes({ service, rollout, paused, maintenance, drift }: ServiceOverview): string[] {
  const unfinished = rollout && (UNFINISHED.includes(rollout.state) || rollout.state === "paused");
  return [
    ...(unfinished ? [describeStatus(rollout)] : []),
    ...(paused ? [`changes wait for \`docker orchestrate rollout resume ${service}\``] : []),
    ...(maintenance
      ? [`in maintenance for ${age(maintenance)}, until \`docker orchestrate maintenance off ${service}\``]
      : []),
    ...drift.map((text) => `drift: ${text}`),
  ].map((text) => `${service}: ${text}`);
}

export function projectText({ project, managed, services, oneOffs, undeployed }: ProjectOverview): string {
  const lines = [
    ...services.flatMap(notes),
    ...undeployed.map((service) => `${service}: in the files, and not deployed`),
    ...oneOffs.map(
      ({ name, user, created }) => `${name}: a one-off container that ${user} started ${age(created)} ago`,
    ),
  ];
  const title = `Project ${project}${managed ? "" : " has no history."}`;
  return inert([title, services.length > 0 && serviceTable(services), lines.join("\n")].filter(Boolean).join("\n\n"));
}

function projectRow({ project, managed, services, oneOffs, error }: ProjectOverview) {
  const sum = (key: "ready" | "desired"): number => services.reduce((total, service) => total + service[key], 0);
  const [latest] = services.toSorted((a, b) => (b.deployed ?? "").localeCompare(a.deployed ?? ""));
  const [only = "idle", ...others] = unique(services.map(({ health }) => health)).filter((health) => health !== "idle");
  const state = [
    others.length > 0 ? "degraded" : only,
    ...unique(services.flatMap(conditions)),
    ...(oneOffs.length > 0 ? [plural(oneOffs.length, "one-off")] : []),
    ...(managed ? [] : [error ? "history unreadable" : "no history"]),
  ];
  return {
    project,
    ready: `${sum("ready")}/${sum("desired")}`,
    state: state.join(", "),
    commit: latest?.commit,
    deployed: latest?.deployed,
    addresses: services.flatMap(({ addresses }) => addresses),
  };
}

const projectTable = tableOf<ReturnType<typeof projectRow>>([
  ["PROJECT", ({ project }) => project],
  ["READY", ({ ready }) => ready],
  ["STATE", ({ state }) => state],
  ...LAST_COLUMNS,
]);

export const engineText = (projects: readonly ProjectOverview[]): string =>
  projects.length > 0 ? projectTable(projects.map(projectRow)) : "This engine has no project.";

// What history has noted of each service, as Kubernetes' Events.

import { currentWorkload, manifestOf, type ServiceEvent } from "#model";
import { digest } from "#util";
import { fields, tableOf } from "../layout.ts";
import type { Item, Survey, SurveyedService, Viewer } from "../survey.ts";
import { age } from "../text.ts";
import { timestamp } from "./resources.ts";

export const eventWords = ({ failed, scaled, text }: ServiceEvent): Pick<EventView, "type" | "reason" | "message"> => ({
  type: failed ? "Warning" : "Normal",
  reason: scaled ? "ScalingReplicaSet" : "Rollout",
  message: scaled
    ? `Scaled ${scaled.to > scaled.from ? "up" : "down"} replica set ${scaled.set} to ${scaled.to}`
    : text,
});

interface EventView extends Item {
  readonly time: string;
  readonly type: string;
  readonly reason: string;
  readonly message: string;
  readonly object: string;
}

function eventViews({ session }: Survey, { name: service, record }: SurveyedService): EventView[] {
  const { project: namespace, context } = session;
  const { apiVersion = "apps/v1", kind = "Deployment", metadata } = manifestOf(currentWorkload(record)) ?? {};
  const involvedObject = { apiVersion, kind, name: metadata?.name ?? service, namespace };
  return (record?.events ?? []).map((event) => {
    const words = eventWords({ ...event, text: context.concealer.own(event.text) });
    const name = `${involvedObject.name}.${digest([service, event]).slice(0, 16)}`;
    const time = timestamp(event.time);
    const head = { apiVersion: "v1", kind: "Event", metadata: { name, namespace, creationTimestamp: time } };
    return {
      name,
      deployment: service,
      time: event.time,
      ...words,
      object: `${kind.toLowerCase()}/${involvedObject.name}`,
      manifest: { ...head, involvedObject, ...words, count: 1, firstTimestamp: time, lastTimestamp: time },
    };
  });
}

export const EVENTS: Viewer<EventView> = {
  list: (survey) =>
    survey.services.flatMap((service) => eventViews(survey, service)).sort((a, b) => a.time.localeCompare(b.time)),
  table: tableOf<EventView>([
    ["LAST SEEN", ({ time }) => age(time)],
    ["TYPE", ({ type }) => type],
    ["REASON", ({ reason }) => reason],
    ["OBJECT", ({ object }) => object],
    ["MESSAGE", ({ message }) => message],
  ]),
  describe: ({ name, time, type, reason, object, message }) => ({
    text: fields(
      Object.entries({ Name: name, Time: time, Type: type, Reason: reason, Object: object, Message: message }),
    ),
  }),
};

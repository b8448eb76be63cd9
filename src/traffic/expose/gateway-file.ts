import { Document, isSeq, Scalar, visit } from "yaml";
import type { PortDefinition } from "#model";
import { omit } from "#util";
import type { Gateway } from "../gateway/service.ts";
import { escapeVariables, listOf, type Written } from "./edit.ts";

/** The Compose file of a gateway, with `moved` added as the user wrote it. */
export function gatewayFile({ name, service, configs }: Gateway, exposed: string, moved: Written): string {
  const networks = Object.keys(service.networks ?? {});
  const definition = {
    image: service.image,
    ports: (service.ports ?? []).map(shortSyntax),
    ...omit(service, "ports"),
    labels: Object.entries(service.labels ?? {}).map(([key, value]) => `${key}=${value}`),
    networks: networks.join() === "default" ? undefined : networks,
  };
  const document = new Document({ services: { [name]: definition }, configs }, { compat: "yaml-1.1" });
  document.commentBefore =
    ` Takes the traffic for ${exposed}, so that its replicas can be replaced without a failed request.\n` +
    (service.deploy
      ? " You may edit this file: a deploy then replaces the gateway, one node at a time."
      : " You may edit this file: a deploy checks a changed configuration and reloads it in place.");
  visit(document, {
    Scalar(_, scalar) {
      if (typeof scalar.value === "string") scalar.value = escapeVariables(scalar.value);
    },
    Pair(_, { key, value }) {
      if (isSeq(value) && /^(entrypoint|test|cap_drop|networks|profiles)$/.test(String(key))) value.flow = true;
    },
  });
  const path = ["services", name];
  const added = document.getIn([...path, "ports"]);
  const ports = [...(moved.ports?.items ?? []), ...(isSeq(added) ? added.items : [])];
  if (ports.length > 0) document.setIn([...path, "ports"], listOf(ports));
  else document.deleteIn([...path, "ports"]);
  for (const label of moved.labels) document.addIn([...path, "labels"], label);
  return document.toString({ lineWidth: 0, flowCollectionPadding: false, blockQuote: "literal" });
}

function shortSyntax({ host_ip, published = "", target }: PortDefinition): Scalar<string> {
  const address = host_ip?.includes(":") ? `[${host_ip}]` : host_ip;
  const host = address ? `${address}:${published}:` : published && `${published}:`;
  return Object.assign(new Scalar(`${host}${target}`), { type: Scalar.QUOTE_DOUBLE });
}

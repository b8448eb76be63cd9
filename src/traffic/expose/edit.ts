import { isMap, isSeq } from "yaml";
import { gatewayName } from "../gateway/layout.ts";
import { listOf, removeWritten, type Written } from "./moving.ts";
import { appendEntries, insertAhead, parseYaml, Uneditable } from "./yaml-splice.ts";

/** The edits of `expose` to each of the user's files. */

export const defines = (text: string, service: string): boolean => isMap(parseYaml(text).getIn(["services", service]));

/** For the first file that defines the service: what it said moves to the gateway's file, which it now includes. */
export function editBase(text: string, service: string, written: Written, traefik: boolean, include: string): string {
  if (traefik && !defines(text, service)) throw new Uneditable(`${service} is defined in an included file`);
  const edited = removeWritten(text, service, written, traefik);
  if (parseYaml(edited).has("include")) return appendEntries(edited, ["include"], [include]);
  return insertAhead(edited, "services", { include: [include] });
}

/** For a later file: what it said stays in it, so that it applies only where that file is used. */
export function editOverride(text: string, service: string, written: Written): string {
  const { ports, labels } = written;
  if (!ports && labels.length === 0) return text;
  const gateway = {
    ports: ports && listOf(ports.items, ports),
    labels: labels.length > 0 ? listOf(labels) : undefined,
  };
  const services = parseYaml(text).get("services");
  if (ports?.tag && isMap(services) && services.flow)
    throw new Uneditable(`ports are tagged ${ports.tag} in flow style`);
  return removeWritten(appendEntries(text, ["services"], { [gatewayName(service)]: gateway }), service, written, false);
}

/** Within `proxy` alone, makes the service's name stand for its gateway. */
export function linkToGateway(text: string, proxy: string, service: string): string {
  const path = ["services", proxy];
  const link = `${gatewayName(service)}:${service}`;
  const definition = parseYaml(text).getIn(path);
  if (isMap(definition) && definition.anchor) throw new Uneditable(`${proxy} is an anchor`);
  if (isSeq(parseYaml(text).getIn([...path, "links"]))) return appendEntries(text, [...path, "links"], [link]);
  return appendEntries(text, path, { links: [link] });
}

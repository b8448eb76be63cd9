import type { SwarmNode } from "#model";

export const nodeName = (nodes: readonly SwarmNode[], id: string | undefined): string =>
  nodes.find((node) => node.ID === id)?.Description?.Hostname ?? id ?? "";

export const takesTasks = (node: SwarmNode): boolean =>
  node.Status.State === "ready" && node.Spec.Availability === "active";

/** A lost node's tasks keep the last state that it reported. */
export const isLost = (nodes: readonly SwarmNode[], id: string | undefined): boolean =>
  Boolean(id) && (nodes.find((node) => node.ID === id)?.Status.State ?? "down") === "down";

const CONSTRAINT =
  /^\s*(node\.(?:id|hostname|ip|role|platform\.(?:os|arch))|(?:node|engine)\.labels\.[^\s=!]+)\s*([=!]=)\s*(\S.*?)\s*$/i;

export const isConstraint = (text: string): boolean => CONSTRAINT.test(text);

function attribute({ ID, Spec, Status, Description }: SwarmNode, key: string): string | undefined {
  const [, owner, label] = /^(node|engine)\.labels\.(.*)/i.exec(key) ?? [];
  if (label) return (owner?.toLowerCase() === "node" ? Spec.Labels : Description?.Engine?.Labels)?.[label];
  return {
    "node.id": ID,
    "node.hostname": Description?.Hostname,
    "node.ip": Status.Addr,
    "node.role": Spec.Role,
    "node.platform.os": Description?.Platform?.OS,
    "node.platform.arch": Description?.Platform?.Architecture,
  }[key.toLowerCase()];
}

/** Whether placement constraints allow the node. A range of addresses is left for Swarm to check. */
export const satisfies = (node: SwarmNode, constraints: readonly string[] = []): boolean =>
  constraints.every((constraint) => {
    const [, key = "", operator, value = ""] = CONSTRAINT.exec(constraint) ?? [];
    if (key.toLowerCase() === "node.ip" && value.includes("/")) return true;
    return ((attribute(node, key) ?? "").toLowerCase() === value.toLowerCase()) === (operator === "==");
  });

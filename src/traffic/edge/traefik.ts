// Where Traefik holds the ports, it takes the edge's place: a site's gateway gets Traefik's labels, and joins its network.

import { type Engine, inspectContainer } from "#docker";
import { type ForeignContainer, type Goal, networkNames } from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import { digest, refusal } from "#util";
import { textAt } from "../proxies/proxy.ts";
import { TRAEFIK, TRAEFIK_SETTINGS } from "../proxies/traefik.ts";
import { type EdgeFacts, lastingHolders } from "./plan.ts";
import { addressOf, type Domain, SERVED_BY_LABEL, type Site } from "./sites.ts";
import { isLocalName, networkOf } from "./table.ts";

export interface TraefikSettings {
  readonly readsLabels: boolean;
  readonly hasPort443: boolean;
  readonly resolver?: string;
}

/** `text` has its flags, its variables and its file, in YAML or TOML. */
export function traefikSettings(text: string): TraefikSettings {
  const plain = text.replace(/^\s*#.*/gm, "");
  const [, flag, variable, key] =
    /certificatesresolvers(?:\.([\w-]+)\.|_([a-z0-9-]+)_|:\s+["']?([\w-]+)["']?:)/i.exec(plain) ?? [];
  return {
    readsLabels: /providers[._]docker(?!=false)|^\s+docker:/im.test(plain),
    hasPort443: /:443\b/.test(plain),
    resolver: flag ?? variable?.toLowerCase() ?? key,
  };
}

async function readSettings(engine: Engine, { id, command }: ForeignContainer): Promise<TraefikSettings> {
  const named = /--configfile[= ](\/\S+)/i.exec(command)?.slice(1) ?? [];
  const [container, files] = await Promise.all([
    inspectContainer(engine, id),
    textAt(engine, id, [...named, ...TRAEFIK_SETTINGS]),
  ]);
  return traefikSettings([command, ...(container?.Config.Env ?? []), files].join("\n"));
}

export interface Traefik extends ForeignContainer, TraefikSettings {}

/** The Traefik that holds the edge's ports. One on the host's network publishes nothing, so its settings must tell. */
export async function findTraefik(engine: Engine, facts: EdgeFacts): Promise<Traefik | undefined> {
  const onHost = facts.containers.filter(({ live, networks }) => live && networks.host);
  for (const container of [...lastingHolders(facts), ...onHost].filter(TRAEFIK.runs)) {
    const settings = await readSettings(engine, container);
    if (settings.hasPort443 || !onHost.includes(container)) return { ...container, ...settings };
  }
  return undefined;
}

const ruleOf = ({ host, path }: Domain): string =>
  `Host(\`${host}\`)${path && ` && (Path(\`${path}\`) || PathPrefix(\`${path}/\`))`}`;

/** A router that names no entry point is on all of them, for TLS or for plain HTTP. */
export function traefikLabelsFor(site: Site, network: string, { resolver }: TraefikSettings): Record<string, string> {
  const name = `${site.project}-${site.service}`
    .replace(/\W/g, "-")
    .concat(`-${digest([site.project, site.service]).slice(0, 6)}`);
  const routers = site.domains.flatMap((domain, index): [string, string][] => {
    const [secure, plain] = [`routers.${name}-${index}`, `routers.${name}-${index}-plain`];
    const certified: [string, string][] =
      resolver && !isLocalName(domain.host) ? [[`${secure}.tls.certresolver`, resolver]] : [];
    return [
      [`${secure}.rule`, ruleOf(domain)],
      [`${secure}.service`, name],
      [`${secure}.tls`, "true"],
      ...certified,
      [`${plain}.rule`, ruleOf(domain)],
      [`${plain}.service`, name],
      [`${plain}.middlewares`, name],
    ];
  });
  const http: [string, string][] = [
    ...routers,
    [`services.${name}.loadbalancer.server.port`, String(site.port)],
    [`middlewares.${name}.redirectscheme.scheme`, "https"],
    [`middlewares.${name}.redirectscheme.permanent`, "true"],
  ];
  return {
    ...Object.fromEntries(http.map(([key, value]) => [`traefik.http.${key}`, value])),
    "traefik.enable": "true",
    "traefik.docker.network": network,
  };
}

function refuseUnfit(site: Site, traefik: Traefik, { containers }: EdgeFacts): void {
  const holds = `Traefik in ${traefik.name} holds ports 80 and 443`;
  if (!traefik.readsLabels)
    throw refusal(
      `${holds}, and does not read containers' labels. Nothing was changed.`,
      "Turn its Docker provider on.",
    );
  if (site.certificate || site.acmeServer || site.acmeRoot)
    throw refusal(
      `${holds}, so the certificates of ${site.service} are its business. Nothing was changed.`,
      "Take certificate and the acme settings out of x-gateway, and give them to Traefik.",
    );
  const others = containers.filter(({ live, project }) => live && project !== site.project);
  for (const domain of site.domains) {
    const claims = (rule: string): boolean =>
      rule.includes(`\`${domain.host}\``) &&
      (domain.path ? new RegExp(`\`${domain.path}/?\``) : /^(?!.*Path)/).test(rule);
    const holder = others.find(({ labels }) =>
      Object.entries(labels).some(([key, rule]) => /^traefik\.http\.routers\..*\.rule$/i.test(key) && claims(rule)),
    );
    if (holder)
      throw refusal(
        `Service ${site.service} cannot have ${addressOf(domain)}, which Traefik sends to ${holder.name}. Nothing was changed.`,
      );
  }
}

/** The gateway's goal, with what Traefik needs of it. */
export function throughTraefik(goal: Goal, site: Site, traefik: Traefik, facts: EdgeFacts): Goal {
  refuseUnfit(site, traefik, facts);
  const { workload } = goal;
  const { definition, resources } = workload;
  const own = networkNames(workload).filter((name) => name !== networkOf(site));
  const usable = Object.keys(traefik.networks).filter(
    (name) => name !== "bridge" && !isAdmissionNetwork(traefik.project, name),
  );
  // The default network of Traefik's project goes whenever that project does.
  const [joinable] = usable.toSorted((a, b) => Number(a.endsWith("_default")) - Number(b.endsWith("_default")));
  const network = traefik.networks.host ? own[0] : (own.find((name) => usable.includes(name)) ?? joinable);
  if (!network)
    throw refusal(
      `Traefik in ${traefik.name} holds ports 80 and 443, and is on no network that a gateway can join. Nothing was changed.`,
      "Create a network, and connect Traefik to it.",
    );
  const labels = { ...traefikLabelsFor(site, network, traefik), ...definition.labels, [SERVED_BY_LABEL]: TRAEFIK.name };
  const joins = !own.includes(network);
  const uncertified = !traefik.resolver && site.domains.some(({ host }) => !isLocalName(host));
  return {
    ...goal,
    workload: {
      ...workload,
      definition: { ...definition, labels, networks: { ...definition.networks, ...(joins && { [network]: null }) } },
      resources: {
        ...resources,
        networks: { ...resources.networks, ...(joins && { [network]: { name: network, external: true } }) },
      },
    },
    notes: [
      ...(goal.notes ?? []),
      `Traefik in ${traefik.name} holds ports 80 and 443, and serves ${site.domains.map(addressOf).join(", ")}${uncertified ? ". It has no certificate resolver, so it needs a certificate of yours" : ""}.`,
    ],
  };
}

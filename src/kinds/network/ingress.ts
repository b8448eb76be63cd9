// A Kubernetes Ingress. It runs nothing: it is stored with its rules, from which the edge's table is made.

import type { IngressRule, StoredObject } from "#model";
import { checkEach } from "#sources/kubernetes/faults";
import type { Located, Place } from "#sources/kubernetes/place";
import { IGNORE_VARIABLE } from "#traffic/edge/ingress-checks";
import { ANY_HOST } from "#traffic/edge/layout";
import { sameDomain } from "#traffic/edge/sites";
import { omit, refusal, unique } from "#util";
import { AGE, fields, labelsText, NAME, nameAndLabels, section, several, tableOf } from "#views/layout";
import type { Item, Viewer } from "#views/survey";
import { table } from "#views/text";
import type { ApplyContext, Kind } from "../kind.ts";
import { listStored } from "../stored/stored-object.ts";
import { ingressRules } from "./ingress-rules.ts";
import { INGRESS_VERSIONS, type IngressManifest, ingressSchema } from "./ingress-schema.ts";

interface IngressView extends Item {
  readonly created: string;
  readonly manifest: IngressManifest;
  readonly rules: readonly IngressRule[];
  /** The names of the namespace's Secrets. */
  readonly secrets: readonly string[];
}

/** As for a LoadBalancer: the edge listens on every address of the host. */
const ADDRESS = "0.0.0.0";

const classOf = ({ manifest: { spec, metadata } }: IngressView): string | undefined =>
  spec.ingressClassName ?? metadata.annotations?.["kubernetes.io/ingress.class"];

function certificateText({ host, tls }: IngressRule, { secrets }: IngressView): string[] {
  if (!tls) return [];
  return [`${tls.secret && secrets.includes(tls.secret) ? tls.secret : "an automatic certificate"} terminates ${host}`];
}

const ruleRow = ({ host, path, exact, fallback, rewrite, service, port }: IngressRule): string[] => [
  host,
  fallback ? "(default)" : `${path || "/"}${exact ? " (exact)" : ""}`,
  `${service}:${port}${rewrite ? { strip: ", without the prefix", root: ", as /" }[rewrite] : ""}`,
];

const viewer: Viewer<IngressView> = {
  async list(survey) {
    const [items, secrets] = await Promise.all([listStored(survey, "Ingress"), listStored(survey, "Secret")]);
    return items.map(({ name, labels, created, manifest }) => {
      const stored = manifest as IngressManifest & Pick<StoredObject, "routes">;
      const status = { loadBalancer: { ingress: [{ ip: ADDRESS }] } };
      return {
        ...{ name, labels, created, rules: stored.routes ?? [], secrets: secrets.map(({ name }) => name) },
        manifest: Object.assign(omit(stored, "routes"), { status }),
      };
    });
  },
  table: tableOf<IngressView>([
    NAME,
    ["CLASS", classOf],
    [
      "HOSTS",
      ({ manifest }) => unique(manifest.spec.rules?.map(({ host }) => host || ANY_HOST) ?? []).join(",") || ANY_HOST,
    ],
    ["ADDRESS", () => ADDRESS],
    ["PORTS", ({ rules }) => (rules.some(({ tls }) => tls) ? "80, 443" : "80")],
    AGE,
  ]),
  describe: (ingress) => ({
    text: [
      fields([
        ...nameAndLabels(ingress),
        ["Address", ADDRESS],
        ["Ingress Class", classOf(ingress)],
        ...several("TLS", unique(ingress.rules.flatMap((rule) => certificateText(rule, ingress)))),
        ...several("Annotations", labelsText(ingress.manifest.metadata.annotations)),
      ]),
      section("Rules", table([["Host", "Path", "Backend"], ...ingress.rules.map(ruleRow)])),
    ].join("\n"),
  }),
};

/** The edge knows only the namespaces that have been applied, and none is to change unless all can. */
function refuseSharedRoutes(ingresses: readonly Located<IngressManifest>[], { session }: ApplyContext): void {
  const claimsOf = (ingress: Located): (IngressRule & { readonly at: Place })[] =>
    ingressRules(ingress as Located<IngressManifest>).flatMap((rule) =>
      rule.fallback ? [] : { ...rule, at: ingress.at.in(...rule.field) },
    );
  const groups = [...(session.context.manifests ?? [])];
  const earlier = groups
    .slice(
      0,
      groups.findIndex(([namespace]) => namespace === session.project),
    )
    .flatMap(([, objects]) => objects.filter(({ manifest }) => manifest.kind === INGRESS.name).flatMap(claimsOf));
  checkEach(ingresses.flatMap(claimsOf), (rule) => {
    const other = earlier.find((one) => sameDomain(one, rule));
    if (other)
      rule.at.refuse(
        `repeats the host and path of ${other.at.where}, in another namespace.`,
        "Give one of them another.",
      );
  });
}

export const INGRESS: Kind = {
  name: "Ingress",
  plural: "ingresses",
  group: "networking.k8s.io",
  spellings: /^(ingress(es)?|ing)(\.networking(\.k8s\.io)?)?$/i,
  viewer,
  manifest: {
    versions: INGRESS_VERSIONS,
    schema: ingressSchema,
    store: (ingress: Located<IngressManifest>) => ({ values: {}, routes: ingressRules(ingress) }),
    goals(ingresses: readonly Located<IngressManifest>[], context) {
      refuseSharedRoutes(ingresses, context);
      return [];
    },
  },
};

/** For a host whose ports 80 and 443 are another proxy's, so that a vendor's files need no edit. */
export function withoutIgnoredIngresses(objects: readonly Located[], env: NodeJS.ProcessEnv): readonly Located[] {
  const setting = env[IGNORE_VARIABLE];
  if (!setting) return objects;
  if (setting !== "ignore") throw refusal(`${IGNORE_VARIABLE} is ${setting}, and can only be ignore or empty.`);
  const ingresses = objects.filter(({ manifest }) => manifest.kind === INGRESS.name);
  for (const { at } of ingresses) at.ignore(`Ingress, since ${IGNORE_VARIABLE} is ignore`);
  return objects.filter((object) => !ingresses.includes(object));
}

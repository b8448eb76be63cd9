// Reads an Ingress into the rules that the edge follows.

import type { FieldPath, IngressRule } from "#model";
import { checkEach } from "#sources/kubernetes/faults";
import type { Located, Place } from "#sources/kubernetes/place";
import { choice } from "#sources/kubernetes/shape";
import { ANY_HOST, MOST_PATH_SEGMENTS } from "#traffic/edge/layout";
import { isWildcard } from "#traffic/edge/table";
import { unique } from "#util";
import { type IngressSettings, readAnnotations } from "./ingress-annotations.ts";
import type { IngressBackend, IngressManifest, IngressPath } from "./ingress-schema.ts";

/** Each segment becomes a folder's name in the edge. */
const PLAIN_PATH = /^(\/(?!\.\.?(\/|$))[\w.~@:,=-]{1,100}){0,16}\/?$/;

/** The endings that only say "and all below", with the group that holds the rest. The longest is first. */
const ENDINGS: readonly (readonly [string, string?])[] = [
  ["(/|$)(.*)", "$2"],
  ["/?(.*)", "$1"],
  ["/(.*)", "$1"],
  ["/.*"],
  ["/*"],
  ["/"],
];

/** ingress-nginx puts its target in the place of the whole path. A group that the path lacks is empty. */
function rewriteOf(target: Place, written: string, prefix: string, rest: string | undefined): IngressRule["rewrite"] {
  const groups = Number(rest?.slice(1) ?? 0);
  const to = String(target.value).replace(/\$(\d)/g, (group, number) => (Number(number) > groups ? "" : group));
  if (target.value === written || (rest && to === `${prefix}/${rest}`)) return undefined;
  if (rest && to === `/${rest}`) return "strip";
  if (to === "/") return "root";
  return target.refuse(
    `cannot be honoured for the path ${written}: a prefix can be taken off, but not replaced.`,
    "The path /app(/|$)(.*) with the target /$2 takes /app off.",
  );
}

function pathOf(
  { path: written = "", pathType }: IngressPath,
  at: Place,
  { target, strips }: IngressSettings,
): Pick<IngressRule, "path" | "exact" | "rewrite"> {
  const exact = pathType === "Exact";
  const [ending = "", rest] = (!exact && ENDINGS.find(([ending]) => written.endsWith(ending))) || [];
  const path = exact ? written : written.slice(0, written.length - ending.length).replace(/\/$/, "");
  if (!PLAIN_PATH.test(path) || (exact && !path))
    at.refuse(
      "must begin with a slash, and be no regular expression.",
      "A segment can have letters, digits and _ . ~ @ : , = -. A prefix may end in /*, /(.*) or (/|$)(.*).",
    );
  if (!exact && path.split("/").length > MOST_PATH_SEGMENTS + 1)
    at.refuse(`is a prefix of more than ${MOST_PATH_SEGMENTS} segments, which the edge cannot match.`);
  const stripped = strips && path ? (exact ? "root" : "strip") : undefined;
  return { path, ...(exact && { exact }), rewrite: target ? rewriteOf(target, written || "/", path, rest) : stripped };
}

function backendOf(
  { service: { name, port } }: IngressBackend,
  at: Place,
  field: FieldPath,
): Pick<IngressRule, "service" | "port" | "backendField"> {
  const backendField = [...field, "service"];
  return {
    service: name,
    port: port[choice(port, at.in(...backendField, "port"), ["name", "number"])] ?? 0,
    backendField,
  };
}

/** The entry that names the host, else its wildcard, else one that names no host. */
function tlsOf(
  { tls = [] }: IngressManifest["spec"],
  host: string,
  { https, certified }: IngressSettings,
): IngressRule["tls"] {
  const index = [
    tls.findIndex(({ hosts }) => hosts?.includes(host)),
    tls.findIndex(({ hosts }) => hosts?.includes(host.replace(/^[^.]+/, "*"))),
    tls.findIndex(({ hosts = [] }) => !hosts.some(Boolean)),
  ].find((found) => found >= 0);
  if (index !== undefined) return { secret: tls[index]?.secretName, field: ["spec", "tls", index] };
  const field = https ?? (isWildcard(host) ? undefined : certified);
  return field && { field };
}

export function ingressRules(ingress: Located<IngressManifest>): IngressRule[] {
  const { at, manifest } = ingress;
  const { rules = [], tls = [], defaultBackend } = manifest.spec;
  const settings = readAnnotations(ingress);
  // A rule with no host is also for those that only `tls` names, which need a route to get their certificate.
  const unruled = tls
    .flatMap(({ hosts = [] }) => hosts)
    .filter((one) => one && !rules.some(({ host }) => host === one));
  const anyHost = settings.https && unruled.length > 0 ? unruled : [ANY_HOST, ...unruled];
  const stated = checkEach(rules, ({ host, http }, index) =>
    checkEach(http?.paths ?? [], (entry, number) => {
      const field = ["spec", "rules", index, "http", "paths", number];
      const rule = {
        ...pathOf(entry, at.in(...field, "path"), settings),
        ...backendOf(entry.backend, at, [...field, "backend"]),
        field,
      };
      return unique(host ? [host] : anyHost).map((host) => ({ ...rule, host }));
    }),
  ).flat(2);
  const field = ["spec", "defaultBackend"];
  const hosts = unique([...rules.flatMap(({ host }) => host || []), ...anyHost]);
  const fallback = rules.length > 0 || undefined;
  const defaults = defaultBackend
    ? hosts.map((host) => ({ host, path: "", ...backendOf(defaultBackend, at, field), fallback, field }))
    : [];
  if (stated.length + defaults.length === 0) at.in("spec").refuse("needs a rule with a path, or a defaultBackend.");
  return [...stated, ...defaults].flatMap((rule) => {
    const tls = tlsOf(manifest.spec, rule.host, settings);
    const forAny = rule.host === ANY_HOST;
    // Beside named hosts, whose certificates can be ordered, a default backend does not answer for all others.
    if (forAny && tls && "fallback" in rule && hosts.length > 1) return [];
    if (settings.certified && !tls)
      at.in(...settings.certified).ignore("a cloud's certificate for a rule that names no host");
    return { ...rule, tls, plain: settings.plain, acme: settings.acme };
  });
}

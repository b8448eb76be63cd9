// What the annotations of the common ingress controllers ask for. Each is honoured, refused, or listed as ignored.

import type { FieldPath, IngressRule } from "#model";
import { checkAll, checkEach } from "#sources/kubernetes/faults";
import type { Located, Place } from "#sources/kubernetes/place";
import { acmeServer, emailAddress } from "#traffic/edge/sites";
import type { IngressManifest } from "./ingress-schema.ts";

export interface IngressSettings extends Pick<IngressRule, "plain" | "acme"> {
  /** The annotation that asks for HTTPS on every host, with or without `tls`. */
  readonly https?: FieldPath;
  /** The annotation that names a certificate which a cloud keeps. A host that has a name gets an automatic one. */
  readonly certified?: FieldPath;
  /** ingress-nginx's `rewrite-target`. */
  readonly target?: Place;
  readonly strips?: boolean;
}

const OWN = "docker-orchestrate/";

/** Matches the words anywhere in an annotation's name, which is what follows the controller's prefix. */
const words = (text: string): RegExp => new RegExp(`(^|[/._-])(${text.split(/\s+/).join("|")})($|[._-])[^/]*$`, "i");

const OPEN = "every client would be let in";

/** Each pattern is for `KEY`, or for `KEY=VALUE` if it has that sign. */
const REFUSED: readonly (readonly [RegExp, string])[] = [
  [words("auth authentication authorization oauth2? oidc jwt mtls client-ca client-crl ssl-profile tls.options"), OPEN],
  [words("(white|black|allow|deny)-?list source-ranges? cidrs security-groups? prefix-lists block"), OPEN],
  [/\/(router\.entrypoints|frontend-entry-points)=(?!((web|websecure|https?) *,? *)+$)/i, OPEN],
  [/\/(scheme=internal|use-private-ip=true)$/i, OPEN],
  [words("waf wafv2 web-acl shield modsecurity owasp app-protect"), "no firewall would look at the requests"],
  [words("limit-(rps|rpm|connections) rate-?limit limit-req"), "no client would be held to a limit"],
  [
    words("snippets? middlewares? plugins polic(y|ies) allowed_\\w+ config-(backend|frontend) route-acl"),
    "it is a part of one controller's configuration, and may protect the app",
  ],
  [
    words("rewrites? backend-path-prefix request-modifier app-root (permanent|temporal|request)-redirect actions"),
    "requests would reach the app with another path than it expects",
  ],
  [words("upstream-vhost backend-hostname set-host host-header"), "the app would get another host than it expects"],
  [/\/(canary|conditions\..*|methods|headers\..*)$/, "requests are routed by their host and path alone"],
  [
    words("backend-protocol ssl-passthrough secure-backends server-ssl ssl-services"),
    "the edge speaks HTTP or gRPC to a Service, without TLS",
  ],
];

const ONLY_HTTPS =
  /\/(force-ssl-redirect=true|redirect-to-https=true|ingress\.allow-http=false|router\.tls=true|router\.entrypoints=websecure|protocols=https|ssl-redirect=443)$/i;

const CLOUD_CERTIFICATE =
  /\/(certificate-arn|managed-certificates|pre-shared-cert|appgw-ssl-certificate|router\.tls\.certresolver)=./;

const STRIPS = /\/(strip-path=true|rule-type=PathPrefixStrip|(backend-path-prefix|rewrite-target)=\/)$/;

/** It says what the edge does anyway, or is not meant for a controller. */
const NEEDLESS = [
  /\/(ssl-redirect=true|use-regex=.*|backend-protocol=(http|grpc|auto_http)|tls-acme=.*|ingress\.class=.*)$/i,
  /^(cert-manager\.io\/(cluster-)?issuer|(meta\.)?helm\.sh\/.*|kubernetes\.io\/(description|change-cause))=/,
  /=(false|off)?$/i,
];

function ownSetting(key: string, at: Place): IngressRule["acme"] {
  if (key === "acme-server") return { server: acmeServer(at.value) ?? at.refuse("must be an https:// URL.") };
  if (key === "acme-email") return { email: emailAddress(at.value) ?? at.refuse("must be an e-mail address.") };
  if (key === "acme-root") return { root: String(at.value) };
  return at.refuse("is not known.", "An Ingress can have acme-server, acme-email and acme-root.");
}

function settingOf(key: string, value: string, at: Place, before: IngressSettings): IngressSettings {
  const pair = `${key}=${value.trim()}`;
  if (key.startsWith(OWN)) return { acme: { ...before.acme, ...ownSetting(key.slice(OWN.length), at) } };
  if (key === "nginx.ingress.kubernetes.io/rewrite-target" && value) return { target: at };
  if (STRIPS.test(pair)) return { strips: true };
  if (ONLY_HTTPS.test(pair)) return { https: ["metadata", "annotations", key] };
  if (CLOUD_CERTIFICATE.test(pair)) return { certified: ["metadata", "annotations", key] };
  if (/\/ssl-redirect=false$/i.test(pair)) return { plain: true };
  if (NEEDLESS.some((pattern) => pattern.test(pair))) return {};
  const [, reason] = REFUSED.find(([pattern]) => pattern.test(pattern.source.includes("=") ? pair : key)) ?? [];
  if (reason) at.refuse(`cannot be honoured: ${reason}.`, "Remove it if the app can do without it.");
  at.ignore(`the annotation ${key}`);
  return {};
}

/** Every class is served, unless its name says that it is not for the public. */
function checkClass(at: Place): void {
  if (/internal|private|tailscale/i.test(String(at.value)))
    at.refuse(`cannot be ${at.value} here: the edge is open to every client.`, "Name another class if it may be.");
}

export function readAnnotations({ manifest, at }: Located<IngressManifest>): IngressSettings {
  const all = at.in("metadata", "annotations");
  const settings: IngressSettings = {};
  checkAll(
    () => checkEach([at.in("spec", "ingressClassName"), all.in("kubernetes.io/ingress.class")], checkClass),
    () =>
      checkEach(Object.entries(manifest.metadata.annotations ?? {}), ([key, value]) =>
        Object.assign(settings, settingOf(key, value, all.in(key), settings)),
      ),
  );
  return settings.https ? { ...settings, plain: undefined } : settings;
}

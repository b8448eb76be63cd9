// The request with which a gateway asks a replica whether it is well.
import type { Environment } from "#model";

export interface HttpProbe {
  readonly port: number;
  /** Safe to stand as one word in HAProxy's configuration, as `host` is. */
  readonly path: string;
  /** The Host header. */
  readonly host: string;
  readonly tls?: boolean;
}

const escaped = (path: string): string =>
  path.replace(/["'#$\\]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);

/** `text` is a URL, or a path on the given port. */
export function parseProbe(text: string, port: number | undefined): HttpProbe | undefined {
  const whole = text.startsWith("/") ? `http://localhost:${port}${text}` : text.replace(/^:/, "http://localhost:");
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || !/^[\w.:[\]-]+$/.test(url.host)) return undefined;
  const tls = url.protocol === "https:" || undefined;
  return { port: Number(url.port || (tls ? 443 : 80)), path: escaped(url.pathname + url.search), host: url.host, tls };
}

const OWN_HOSTS = String.raw`localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]`;

/** The URL that a health check calls on its own container, if that is all there is to know of the call. */
export function urlInCheck(
  test: readonly string[] | undefined,
  service: string,
  environment: Environment = {},
): string | undefined {
  const command = (test ?? [])
    .slice(1)
    .join(" ")
    .replace(/\$\(hostname( -[if])?\)|\$\{?HOSTNAME\}?/g, "localhost")
    .replace(/\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)/g, (all, a, fallback, b) => environment[a ?? b] ?? fallback ?? all);
  const hosts = `(?:${OWN_HOSTS}|${service.replaceAll(".", "\\.")})`;
  const rest = String.raw`(?::\d+)?(?:[/?][^\s'"\x60;|)]*)?(?=$|[\s'"\x60;|)])`;
  const [url] =
    new RegExp(`https?://${hosts}${rest}`).exec(command) ??
    new RegExp(String.raw`(?<=\b(?:curl|wget)\s(?:[^;|&]*\s)?['"]?)${hosts}${rest}`).exec(command) ??
    [];
  // A variable is the container's secret, and a proxy or a socket makes the URL stand for something else.
  if (!url || url.includes("$") || /--unix-socket|--proxy\b/.test(command)) return undefined;
  return url.startsWith("http") && url.includes("://") ? url : `http://${url}`;
}

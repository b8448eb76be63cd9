// Waits for the certificates of a project's domains, and says why one does not come.

import type { Engine } from "#docker";
import { formatDuration, sleep } from "#util";
import { certificatePattern, RESTART_ISSUER } from "./configuration.ts";
import { inEdge } from "./container.ts";
import { EDGE_CONTAINER, ISSUER_LOG, SITES_PATH } from "./layout.ts";

const LIMIT_MS = 90_000;
const POLL_MS = 200;

const ELSEWHERE = "Its DNS record must point at this server, and port 80 must be open to the internet.";

/** By the type of the ACME server's problem, or by Go's words for a connection that failed. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/acme:error:dns/, "It has no DNS record that the authority can find. Point one at this server."],
  [/acme:error:connection/, `The authority could not connect to it. ${ELSEWHERE}`],
  [/acme:error:(unauthorized|incorrectResponse|tls)/, `Another server answered the authority. ${ELSEWHERE}`],
  [/acme:error:caa/, "A CAA record in its DNS forbids this authority."],
  [/acme:error:rateLimited/, "The authority's rate limit has been reached."],
  [/x509:/, "The ACME server's own certificate is not trusted. Give its root with --acme-root."],
  [/dial tcp|i\/o timeout/, "This server cannot reach the ACME server."],
];

function entryIn(line: string): { readonly msg?: string; readonly identifier?: string; readonly error?: string } {
  try {
    return JSON.parse(line);
  } catch {
    return {};
  }
}

/** What the issuing process has logged against a host, with what to do about it. */
export function failureIn(log: readonly string[], host: string): string | undefined {
  const { error } =
    log
      .map(entryIn)
      .findLast(({ msg, identifier }) => msg === "could not get certificate from issuer" && identifier === host) ?? {};
  if (!error || /context canceled/.test(error)) return undefined;
  const [, cause] = CAUSES.find(([pattern]) => pattern.test(error)) ?? [];
  return [cause, `Caddy says: ${error}`].filter(Boolean).join(" ");
}

async function look(engine: Engine, hosts: readonly string[]): Promise<{ lacking: string[]; log: string[] }> {
  const checks = hosts.map((host) => `ls ${SITES_PATH}/${certificatePattern(host)} >/dev/null 2>&1 || echo ${host}`);
  const lines = (await inEdge(engine, `${checks.join("; ")}; grep -s '"level":"error"' ${ISSUER_LOG}; :`)).split("\n");
  return { lacking: hosts.filter((host) => lines.includes(host)), log: lines };
}

export interface CertificateWait {
  readonly hosts: readonly string[];
  readonly signal: AbortSignal;
  onWait(lacking: readonly string[]): void;
}

/** Resolves with a sentence for each host that got none. */
export async function awaitCertificates(engine: Engine, { hosts, signal, onWait }: CertificateWait): Promise<string[]> {
  const deadline = Date.now() + LIMIT_MS;
  let { lacking, log } = await look(engine, hosts);
  if (lacking.length === 0) return [];
  onWait(lacking);
  // After a failure Caddy waits for up to hours, and the user may just have mended its cause.
  if (lacking.some((host) => failureIn(log, host))) await inEdge(engine, RESTART_ISSUER);
  do {
    await sleep(POLL_MS, signal);
    ({ lacking, log } = await look(engine, lacking));
  } while (lacking.some((host) => !failureIn(log, host)) && Date.now() < deadline);
  const late = `None came in ${formatDuration(LIMIT_MS)}. See why with \`docker logs ${EDGE_CONTAINER}\`.`;
  return lacking.map((host) => `${host} has no certificate. ${failureIn(log, host) ?? late}`);
}

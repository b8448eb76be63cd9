// A site's own certificate, and the root of its ACME server. They are read from its gateway, or its namespace.

import { type Engine, readContainerFile } from "#docker";
import { filePath, type Goal } from "#model";
import { plainText } from "#sources/compose/environment";
import { isProblem, refusal } from "#util";
import { ownCertificatePath } from "./configuration.ts";
import { ANY_HOST, EDGE_CONTAINER, SITES_PATH } from "./layout.ts";
import { certificatesIn, keyPairIn } from "./pem.ts";
import type { Route, Site } from "./sites.ts";
import { type Credentials, certifyingRoutes, rootPath } from "./table.ts";

const LARGEST_PEM_BYTES = 1024 * 1024;

/** One name stands for all of a wildcard's. A certificate for any host can cover none. */
export const namesToCover = (host: string): string[] => (host === ANY_HOST ? [] : [host.replace("*", "any-name")]);

/** A secret that `read` cannot get is left out. Throws for one that is of no use. */
async function credentialsOf(
  { host, site }: Route,
  read: (secret: string) => Promise<string | undefined>,
): Promise<Credentials> {
  const [own, root] = await Promise.all([site.certificate, site.acmeRoot].map((secret) => secret && read(secret)));
  return {
    pair: own === undefined ? undefined : keyPairIn(`The secret ${site.certificate}`, own, namesToCover(host)),
    root: root === undefined ? undefined : certificatesIn(`The secret ${site.acmeRoot}`, root).join(""),
  };
}

/** Refuses what is wrong with the secrets that this machine has. */
export async function checkCredentials(site: Site, { workload, secrets }: Goal): Promise<void> {
  const read = async (secret: string): Promise<string | undefined> => {
    const file = workload.resources.secrets?.[secret]?.file;
    return secrets[secret] ?? ((file && (await plainText(file, LARGEST_PEM_BYTES))) || undefined);
  };
  for (const domain of site.domains) await credentialsOf({ ...domain, site }, read);
}

/**
 * By host. A site whose secret is of no use keeps what the edge has of it, and `onFault` hears why. One that `hadOwn`
 * keeps that certificate too, since its authority may not issue.
 */
export async function readCredentials(
  engine: Engine,
  routes: readonly Route[],
  hadOwn: readonly string[],
  onFault: (site: Site, reason: string) => void,
): Promise<Map<string, Credentials>> {
  const textAt = async (container: string, path: string): Promise<string | undefined> =>
    (await readContainerFile(engine, container, path).catch(() => undefined))?.toString();
  const kept = async ({ host }: Route): Promise<Credentials> => {
    const paths = [`${ownCertificatePath(host)}.crt`, `${ownCertificatePath(host)}.key`, rootPath(host)];
    const [certificate, key, root] = await Promise.all(
      paths.map((path) => textAt(EDGE_CONTAINER, `${SITES_PATH}/${path}`)),
    );
    return { pair: certificate && key ? { certificate, key } : undefined, root };
  };
  const found = certifyingRoutes(routes).map(async (route): Promise<[string, Credentials]> => {
    const { site, host } = route;
    const read = async (source: string): Promise<string> => {
      const text = site.secrets?.[source] ?? (await textAt(site.container ?? "", filePath("secret", { source })));
      if (text === undefined) throw refusal(`The secret ${source} cannot be read in ${site.gateway}.`);
      return text;
    };
    const credentials = await credentialsOf(route, read).catch((error) => {
      if (!isProblem(error, "refused")) throw error;
      onFault(site, error.message);
      return kept(route);
    });
    const standIn = !site.certificate && hadOwn.includes(host) ? (await kept(route)).pair : undefined;
    return [host, { ...credentials, pair: credentials.pair ?? standIn }];
  });
  return new Map(await Promise.all(found));
}

// Checks the user's certificates, since the edge would find a fault only at a visitor's handshake. Pure.

import { createPrivateKey, X509Certificate } from "node:crypto";
import { refusal } from "#util";

export interface KeyPair {
  readonly certificate: string;
  readonly key: string;
}

function attempt<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}

/** `name` is what the user calls the file. */
export function certificatesIn(name: string, text: string): [X509Certificate, ...X509Certificate[]] {
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const [first, ...rest] = attempt(() => blocks.map((block) => new X509Certificate(block))) ?? [];
  if (!first) throw refusal(`${name} has no certificate in PEM format that can be read.`);
  return [first, ...rest];
}

export function keyPairIn(name: string, text: string, hosts: readonly string[]): KeyPair {
  const chain = certificatesIn(name, text);
  const key = attempt(() => createPrivateKey(text.slice(text.indexOf("-----BEGIN"))));
  const own = key && chain.find((certificate) => certificate.checkPrivateKey(key));
  if (!key || !own)
    throw refusal(
      `${name} lacks the private key of its certificate.`,
      "Give one PEM file with the certificate and its key, without a passphrase.",
    );
  const uncovered = hosts.find((host) => !own.checkHost(host, { subject: "never" }));
  if (uncovered) throw refusal(`${name} is not valid for ${uncovered}. It is for: ${own.subjectAltName ?? "no name"}.`);
  return {
    certificate: [own, ...chain.filter((other) => other !== own)].join(""),
    key: key.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}

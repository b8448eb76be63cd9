// Docker calls a plugin with its own flags first: `--context X orchestrate deploy …`.

import { dirname } from "node:path";
import { parseArgs } from "node:util";

const DOCKER_FLAGS = {
  config: { type: "string" },
  context: { type: "string", short: "c" },
  host: { type: "string", short: "H" },
  "log-level": { type: "string", short: "l" },
  tlscacert: { type: "string" },
  tlscert: { type: "string" },
  tlskey: { type: "string" },
  debug: { type: "boolean", short: "D" },
  tls: { type: "boolean" },
  tlsverify: { type: "boolean" },
} as const;

export interface Invocation {
  /** For every `docker` that we run. */
  readonly dockerFlags: readonly string[];
  /** The same choice of engine as variables, for hooks. */
  readonly dockerEnv: Readonly<Record<string, string | undefined>>;
  readonly args: readonly string[];
}

export function splitInvocation(argv: readonly string[]): Invocation {
  const parse = (args: readonly string[]) =>
    parseArgs({ args: [...args], options: DOCKER_FLAGS, strict: false, tokens: true });
  const end =
    parse(argv).tokens.find((token) => token.kind !== "option" || !Object.hasOwn(DOCKER_FLAGS, token.name))?.index ??
    argv.length;
  const dockerFlags = argv.slice(0, end);
  const { config, context, host, tls, tlsverify, tlscacert, tlscert } = parse(dockerFlags).values;
  const certificate = tlscert ?? tlscacert;
  const dockerEnv = {
    ...(config && { DOCKER_CONFIG: String(config) }),
    ...(context && { DOCKER_CONTEXT: String(context), DOCKER_HOST: undefined }),
    ...(host && { DOCKER_HOST: String(host), DOCKER_CONTEXT: undefined }),
    ...(tls && { DOCKER_TLS: "1" }),
    ...(tlsverify && { DOCKER_TLS_VERIFY: "1" }),
    ...(certificate && { DOCKER_CERT_PATH: dirname(String(certificate)) }),
  };
  // `docker help orchestrate …` and completion put their own word before ours.
  const rest = argv.slice(end);
  const ours = rest.indexOf("orchestrate");
  const plugin = ours === 0 || (ours === 1 && /^(help|__complete)/.test(rest[0] ?? ""));
  return { dockerFlags, dockerEnv, args: plugin ? rest.toSpliced(ours, 1) : rest };
}

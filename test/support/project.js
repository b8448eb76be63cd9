import assert from "node:assert/strict";
import { randomBytes, randomInt } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { expectStatus, run, start } from "./run.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = join(ROOT, "dist/docker-orchestrate.js");
export const APP = "orchestrate-lab/app:1";
export const HAPROXY = "orchestrate-lab/haproxy:1";
export const NGINX = "orchestrate-lab/nginx:1";
export const CADDY = "orchestrate-lab/caddy:1";
export const POSTGRES = "orchestrate-lab/postgres:1";
export const TRAEFIK = "orchestrate-lab/traefik:1";

/** Node reads that file at every start, and the command makes no TLS connection of its own. */
const QUICK_START = { NODE_EXTRA_CA_CERTS: undefined };
const lines = (text) => text.split("\n").filter(Boolean);
const words = (args) => (typeof args === "string" ? args.split(" ") : args);

/** Probes are most of the suite's work. A starting container is probed often anyway, unless it keeps data. */
const interval = ({ volumes }) => (volumes ? "1s" : "4s");

/** lab/app.cjs with a health check. VERSION and BROKEN come from the environment of the command. */
export function app({ replicas, update, rollback, environment, ...rest } = {}) {
  // With a health check `monitor` is only a deadline, and a busy machine needs a long one.
  const checked = !("healthcheck" in rest) || rest.healthcheck;
  return {
    image: APP,
    environment: { VERSION: "${VERSION:-v1}", BROKEN: "${BROKEN:-}", ...environment },
    labels: { version: "${VERSION:-v1}" },
    healthcheck: {
      test: ["CMD", "wget", "-qO-", "http://127.0.0.1:8080/health"],
      interval: interval(rest),
      retries: 60,
    },
    deploy: {
      replicas,
      update_config: { delay: "0s", monitor: `\${MONITOR:-${checked ? "30s" : "5s"}}`, ...update },
      rollback_config: rollback,
    },
    ...rest,
  };
}

export const V2 = { VERSION: "v2" };
export const V3 = { VERSION: "v3" };
/** A version whose health check never passes, and that the deploy soon gives up on. */
export const BROKEN = { VERSION: "bad", BROKEN: "1", MONITOR: "300ms" };

/** The cheapest service: a shell that is healthy at once (never with BROKEN=1) and stops at once. */
export const idle = (options = {}) =>
  app({
    command: ["sh", "-c", "trap 'exit 0' TERM; sleep 100000 & wait"],
    healthcheck: { test: ["CMD-SHELL", 'echo probe says $$VERSION; test -z "$$BROKEN"'], interval: interval(options) },
    ...options,
  });

/** Only the first `GOOD` containers of a version to start pass their check. */
export const partlyBroken = (options) =>
  idle({
    command: [
      "sh",
      "-c",
      "for n in $$(seq ${GOOD:-9}); do mkdir /turns/$$VERSION-$$n 2>/dev/null && exec sh -c 'touch /tmp/ok; trap \"exit 0\" TERM; sleep 100000 & wait'; done; exit 7",
    ],
    healthcheck: { test: ["CMD", "test", "-e", "/tmp/ok"], interval: "4s" },
    volumes: ["./turns:/turns"],
    ...options,
  });

/** Never healthy, and waited for without end. */
export const HANGING = { VERSION: "slow", BROKEN: "1", MONITOR: "1h" };

/** A service that runs a script and exits. */
export const job = (script, rest) => ({ image: APP, command: ["sh", "-c", script], ...rest });

/** A free port below the range from which the engine and the kernel pick their own. */
export async function freePort() {
  for (;;) {
    const port = randomInt(15000, 32000);
    const server = createServer();
    const free = await new Promise((resolve) =>
      server.on("error", () => resolve(false)).listen(port, () => resolve(true)),
    );
    if (free) return new Promise((resolve) => server.close(() => resolve(port)));
  }
}

/**
 * A Compose project in a folder of its own. All that it made on the engine is removed after the test.
 * `model` is an object or YAML text. `env` applies to every command, for example to choose an engine.
 */
export function project(t, model, { files = {}, env = {} } = {}) {
  const name = `ot${randomBytes(4).toString("hex")}`;
  const parent = realpathSync(mkdtempSync(join(tmpdir(), "orchestrate-")));
  const dir = join(parent, name);
  mkdirSync(dir);
  const started = [];
  const launch = (program, args, variables, options) => {
    started.push(start(program, words(args), { cwd: dir, env: { PROJECT: name, ...env, ...variables }, ...options }));
    return started.at(-1);
  };
  const self = {
    name,
    dir,
    write(path, content, mode) {
      mkdirSync(dirname(join(dir, path)), { recursive: true });
      const text = typeof content === "string" ? content : stringify(content, { version: "1.1" });
      writeFileSync(join(dir, path), text, { mode });
    },
    /** Starts the command without waiting for it. */
    start: (args, variables, options) => launch(BIN, args, { ...QUICK_START, ...variables }, options),
    /** Runs the command and expects the given exit status. */
    exits: async (status, ...call) => expectStatus(await self.start(...call).done, status),
    ok: (...call) => self.exits(0, ...call),
    json: async (...call) => JSON.parse((await self.ok(...call)).stdout),
    docker: async (...args) => expectStatus(await launch("docker", args).done, 0).stdout.trim(),
    compose: async (args, variables) =>
      expectStatus(await launch("docker", ["compose", ...words(args)], variables).done, 0),
    /** `docker inspect` of a service's containers, or of all the project's, by name. */
    async containers(service) {
      const filters = [`project=${name}`, ...(service ? [`service=${service}`] : [])];
      const flags = filters.map((filter) => `--filter=label=com.docker.compose.${filter}`);
      const ids = lines(await self.docker("ps", "-aq", ...flags));
      // One that was removed meanwhile is left out.
      const found = ids.length > 0 ? JSON.parse((await launch("docker", ["inspect", ...ids]).done).stdout) : [];
      return found.sort((a, b) => a.Name.localeCompare(b.Name, "en", { numeric: true }));
    },
    running: async (service) => (await self.containers(service)).filter((container) => container.State.Running),
    ids: async (service) => (await self.containers(service)).map((container) => container.Id),
    /** The VERSION of each running container. */
    versions: async (service) => (await self.running(service)).map(versionOf),
    names: async (service) => (await self.containers(service)).map(({ Name }) => Name.slice(name.length + 2)),
    /** Records starts and exits from now on. The result gives them as "start web v2", up to the moment of its call. */
    watch() {
      const format =
        '--format={{.Action}} {{.Actor.ID}} {{.Actor.Attributes.version}} {{index .Actor.Attributes "com.docker.compose.service"}}';
      const filters = [`label=com.docker.compose.project=${name}`, "event=start", "event=die", "event=create"];
      const events = launch("docker", [
        "events",
        `--since=${Date.now() / 1000}`,
        format,
        ...filters.map((f) => `--filter=${f}`),
      ]);
      return async () => {
        const marker = await self.docker(
          "create",
          `--name=${name}-marker`,
          `--label=com.docker.compose.project=${name}`,
          APP,
        );
        await events.printed(new RegExp(marker));
        await self.docker("rm", marker);
        events.signal("SIGTERM");
        const seen = lines((await events.done).stdout.replaceAll("<no value>", "-")).map((line) => line.split(" "));
        return seen
          .filter(([action]) => action !== "create")
          .map(([action, , version, service]) => `${action} ${service} ${version}`);
      };
    },
    /** Builds `PROJECT:tag` from the lab's app and the given Dockerfile instructions, with no builder. */
    async image(tag, ...changes) {
      const base = await self.docker("create", `--name=${name}-${randomBytes(3).toString("hex")}`, APP);
      const id = await self.docker("commit", ...changes.map((change) => `--change=${change}`), base, `${name}:${tag}`);
      await self.docker("rm", base);
      return id;
    },
    /** Runs a shell command in the service's first running container. */
    sh: async (service, script) => self.docker("exec", (await self.running(service))[0].Id, "sh", "-c", script),
  };
  if (model) self.write("compose.yaml", model);
  for (const [path, content] of Object.entries(files)) self.write(path, content);
  t.after(async () => {
    for (const command of started) command.signal("SIGKILL");
    await removeNamed(name, env);
    rmSync(parent, { recursive: true, force: true });
  });
  return self;
}

export const versionOf = (container) => container.Config.Env.find((entry) => entry.startsWith("VERSION="))?.slice(8);

/** Everything that a test makes has the project's random name in its own. */
async function removeNamed(name, env) {
  const docker = async (...args) => lines((await run("docker", args, { env })).stdout);
  const remove = (found, ...command) => found.length > 0 && docker(...command, ...found);
  await remove(await docker("ps", "-aq", `--filter=name=${name}`), "rm", "-fv");
  const removeNetworks = async () => {
    // The gateways of other tests' namespaces are on a namespace's network too.
    for (const id of await docker("ps", "-aq", `--filter=network=${name}_default`))
      await docker("network", "disconnect", "-f", `${name}_default`, id);
    await remove(await docker("network", "ls", "-q", `--filter=name=${name}`), "network", "rm");
  };
  await Promise.all([
    removeNetworks(),
    docker("volume", "ls", "-q", `--filter=name=${name}`).then((found) => remove(found, "volume", "rm")),
    docker("images", "--format={{.Repository}}:{{.Tag}}").then((tags) =>
      remove(
        tags.filter((tag) => tag.includes(name)),
        "rmi",
      ),
    ),
  ]);
}

/** The most and the fewest containers of a service that ran at once during the events, from a start of `initial`. */
export function extremes(events, service, initial) {
  let count = initial;
  const counts = events
    .filter((event) => event.split(" ")[1] === service)
    .map((event) => {
      count += event.startsWith("start") ? 1 : -1;
      return count;
    });
  return { most: Math.max(initial, ...counts), fewest: Math.min(initial, ...counts) };
}

/** Exactly `count` replicas of web run, with their own names and restart policy, and nothing else is left. */
export async function assertClean(p, count, version) {
  const containers = await p.containers();
  const facts = containers.map((c) => [c.Name, versionOf(c), c.State.Running, c.HostConfig.RestartPolicy.Name]);
  assert.deepEqual(
    facts,
    Array.from({ length: count }, (_, n) => [`/${p.name}-web-${n + 1}`, version, true, "always"]),
  );
  assert.equal(
    (await p.docker("ps", "-aq", `--filter=name=${p.name}`)).split("\n").length,
    count,
    "an orphan container",
  );
}

import { randomBytes } from "node:crypto";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { idle, project, ROOT } from "./project.js";
import { expectStatus, run, start, until } from "./run.js";

const HOME = process.env.LAB_HOME ?? "/var/tmp/docker-orchestrate-lab";
const [ENGINE, SWARM] = ["engine", "swarm"].map((script) => join(ROOT, "lab", script));
const NODES = [1, 2, 3];

export const REGISTRY = "127.0.0.1:5000";
const LOGIN = "tester:lab-only";
/** LOGIN, as the registry wants it. */
const HTPASSWD = "tester:$2b$04$abcdefghijklmnopqrstuuztZHWPbAwTFT7WkryNg33lg5flpso6i";

/** Why no Swarm can be started here, if that is so. */
export const NO_SWARM =
  (process.getuid?.() !== 0 && "a Swarm of throwaway engines needs root") ||
  (!existsSync(join(HOME, "installed")) && "the lab is not installed: run lab/engine install");

const LOAD = `
  import { startLoad } from ${JSON.stringify(new URL("load.js", import.meta.url).href)};
  const load = startLoad(Number(process.argv[1]), { clients: 4, pauseMs: 20 });
  const seen = new Set();
  setInterval(() => {
    for (const answer of Object.keys(load.tally.answers)) if (!seen.has(answer) && seen.add(answer)) console.error(answer);
  }, 50).unref();
  process.on("SIGTERM", async () => console.log(JSON.stringify(await load.stop())));`;

/** Three engines in one Swarm. LAB_SWARM names one that `lab/swarm up` has started, and that is left running. */
export function swarm() {
  const name = process.env.LAB_SWARM ?? `s${randomBytes(3).toString("hex")}n`;
  const folder = mkdtempSync(join(tmpdir(), "orchestrate-swarm-"));
  const lab = async (...args) => expectStatus(await run(SWARM, args.map(String)), 0);
  const envOf = (n) => ({
    DOCKER_HOST: `unix://${HOME}/${name}${n}/docker.sock`,
    DOCKER_CONFIG: folder,
    DOCKER_CONTEXT: undefined,
  });
  const inside = (n, ...command) => start(ENGINE, ["run", `${name}${n}`, ...command]);
  const registries = [];
  let subnets = 0;
  const self = {
    node: (n) => `${name}${n}`,
    envOf,
    docker: async (n, ...args) => expectStatus(await run("docker", args, { env: envOf(n) }), 0).stdout.trim(),
    cut: (n) => lab("cut", name, n),
    mend: (n) => lab("mend", name, n),

    async up() {
      const auths = { [REGISTRY]: { auth: Buffer.from(LOGIN).toString("base64") } };
      const config = { auths, cliPluginsExtraDirs: [join(HOME, "config/cli-plugins")] };
      writeFileSync(join(folder, "config.json"), JSON.stringify(config));
      if (!process.env.LAB_SWARM) await lab("up", name, NODES.length, "app", "haproxy");
    },

    async down() {
      for (const registry of registries) registry.signal("SIGKILL");
      if (!process.env.LAB_SWARM) await lab("down", name, NODES.length);
      rmSync(folder, { recursive: true, force: true });
    },

    /** One private registry for all nodes. Each reaches it on its own loopback, where an engine asks for no TLS. */
    async startRegistry() {
      const [settings, path] = ["registry.yml", "htpasswd"].map((file) => join(folder, file));
      const storage = { filesystem: { rootdirectory: join(folder, "registry") } };
      const auth = { htpasswd: { realm: "lab", path } };
      writeFileSync(path, HTPASSWD);
      writeFileSync(settings, stringify({ version: "0.1", storage, auth, http: { addr: REGISTRY } }));
      registries.push(...NODES.map((n) => inside(n, "docker-registry", "serve", settings)));
      await Promise.all(registries.map((registry) => registry.printed(/listening on/)));
    },

    /** The body that a port on a node's loopback answers with. */
    get: async (n, port) =>
      (await inside(n, "busybox", "wget", "-qO-", "-Y", "off", `http://127.0.0.1:${port}/`).done).stdout,

    /** Traffic to a port on a node's loopback. */
    load(t, n, port) {
      const client = inside(n, process.execPath, "--input-type=module", "-e", LOAD, String(port));
      t.after(() => client.signal("SIGKILL"));
      return {
        answered: (body) => client.printed(new RegExp(`^${body}$`, "m")),
        async stop() {
          client.signal("SIGTERM");
          return JSON.parse((await client.done).stdout);
        },
      };
    },

    /** The project's history as the Swarm stores it, decoded to JSON text. */
    async storedHistory(p) {
      const [record] = (await p.objects(["config"])).filter((name) => name.includes(".history."));
      const stored = Buffer.from(JSON.parse(await p.docker("config", "inspect", record))[0].Spec.Data, "base64");
      const history = JSON.stringify((await import("../../src/history/store.ts")).decode(String(stored), p.name));
      return history;
    },

    /** A project whose commands go to the manager. Its services are removed after the test. */
    project(t, model, options = {}) {
      t.after(() => run("docker", ["stack", "rm", p.name], { env: envOf(1) }));
      // A worker can still hold a subnet that the manager has freed, and then rejects the next network that is given it.
      const networks = { default: { ipam: { config: [{ subnet: `10.200.${subnets++}.0/24` }] } } };
      const apart = (content) => (content?.services ? { networks, ...content } : content);
      const p = project(t, apart(model), { ...options, env: { ...envOf(1), ...options.env } });
      const inspect = async (kind, ...list) => {
        const ids = (await p.docker(...list)).split("\n").filter(Boolean);
        return ids.length > 0 ? JSON.parse(await p.docker("inspect", `--type=${kind}`, ...ids)) : [];
      };
      const more = {
        write: (path, content, mode) => p.write(path, apart(content), mode),
        service: async (service) => JSON.parse(await p.docker("service", "inspect", `${p.name}_${service}`))[0],
        /** The tasks that run and are meant to, by slot. */
        async tasks(service) {
          const list = ["service", "ps", "-q", "--filter=desired-state=running", `${p.name}_${service}`];
          const tasks = await inspect("task", ...list);
          return tasks.filter(({ Status }) => Status.State === "running").sort((a, b) => a.Slot - b.Slot);
        },
        ids: async (service) => (await more.tasks(service)).map(({ ID }) => ID),
        versions: async (service) =>
          (await more.tasks(service)).map(({ Spec }) => Spec.ContainerSpec.Labels.version).sort(),
        /** Runs a shell command in the service's first task, on whichever node that is. */
        async sh(service, script) {
          const [{ NodeID, Status }] = await more.tasks(service);
          const host = await p.docker("node", "inspect", "--format={{.Description.Hostname}}", NodeID);
          return self.docker(host.at(-1), "exec", Status.ContainerStatus.ContainerID, "sh", "-c", script);
        },
        /** The names of all that the project has in the Swarm. */
        async objects(kinds = ["service", "config", "secret", "network"]) {
          const names = await Promise.all(kinds.map((kind) => p.docker(kind, "ls", "--format={{.Name}}")));
          return names.flatMap((text) => text.split("\n")).filter((object) => object.includes(p.name));
        },
        serves: (service, versions) =>
          until(async () => String(await more.versions(service)) === String(versions), `${service} at ${versions}`),
      };
      return { ...p, ...more };
    },
  };
  return self;
}

/** The first deploy of a project names its target. Later ones find it in history. */
export const FIRST = "deploy --target swarm";
/** A kernel without IPVS has no virtual IPs. `monitor` is left to Docker's own verdict on the health check. */
export function onSwarm({ deploy, ...service }, more = {}) {
  const update_config = { ...deploy?.update_config, monitor: undefined, ...more.update_config };
  return { ...service, deploy: { ...deploy, endpoint_mode: "dnsrr", ...more, update_config } };
}

const CHECK = { test: ["CMD-SHELL", 'test -z "$$BROKEN"'], interval: "1s", retries: 2 };
/** Like `idle`, for a Swarm. It logs its version. */
export const shell = (options, deploy) =>
  onSwarm(
    idle({
      command: ["sh", "-c", "echo this is $$VERSION; trap 'exit 0' TERM; sleep 100000 & wait"],
      healthcheck: CHECK,
      ...options,
    }),
    deploy,
  );

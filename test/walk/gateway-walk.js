// A walk on a service behind a gateway, under load. Its neighbours have its name or its port, and its broken versions
// answer requests as well as any, so only admission keeps them all out.
import assert from "node:assert/strict";
import { faultProxy } from "../support/fault-proxy.js";
import { EXPOSE } from "../support/gateway.js";
import { APP, project, ROOT } from "../support/project.js";
import { run, start, until } from "../support/run.js";
import { random } from "./random.js";
import { StepLog } from "./step-log.js";

const PORT = 8000;
const SERVE = "trap 'exit 0' TERM; echo -n $$ANSWER >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait";

const server = (ANSWER, more) => ({
  image: APP,
  command: ["sh", "-c", SERVE],
  environment: { ANSWER },
  networks: ["default", "shared"],
  restart: "always",
  ...more,
});

const deploy = (walk, broken) => {
  walk.version = `${broken ? "broken" : "good"}${++walk.serial}`;
  return "deploy";
};

const COMMANDS = [
  (walk) => deploy(walk, false),
  (walk) => deploy(walk, true),
  (walk) => deploy(walk, true),
  () => "rollout undo web",
  () => "rollout restart web",
  ({ random }) => `scale web=${random.between(1, 3)}`,
];

async function goodDeploy(walk) {
  const { status } = await walk.ours(deploy(walk, false));
  assert.equal(status, 0, "A good deploy failed.");
  await until(() => walk.answers.includes(walk.version), `an answer from ${walk.version}`);
}

const STEPS = [
  { name: "a good deploy", weight: 3, run: goodDeploy },
  { name: "a command of ours", weight: 4, run: (walk) => walk.ours(walk.random.pick(COMMANDS)(walk)) },
  {
    name: "kill -9",
    weight: 7,
    async run(walk) {
      const command = walk.random.pick(COMMANDS)(walk);
      const counted = (call) => /^(POST|DELETE) \S*\/(containers\/[0-9a-f]{64}|networks\/\S+connect)/.test(call);
      const result = await walk.faultProxy.kill(walk.random.between(1, 10), command, {
        variables: walk.variables,
        counted,
      });
      walk.log.command(`orchestrate ${command} (${walk.version}, killed at ${result.call})`, result);
    },
  },
  {
    name: "Compose",
    weight: 7,
    run: (walk) =>
      walk.docker(
        `compose ${walk.random.pick(["restart", "start", "stop web", "restart web-gateway", "restart private"])}`,
      ),
  },
  {
    name: "compose up",
    weight: 2,
    run(walk) {
      // It starts what the files say, checked or not.
      deploy(walk, false);
      return walk.docker("compose up -d");
    },
  },
  {
    name: "a replica goes, and the neighbours restart",
    weight: 3,
    async run(walk) {
      const ids = await walk.p.ids("web");
      if (ids.length > 0) await walk.docker(`rm -f ${walk.random.pick(ids)}`);
      await Promise.all([walk.docker("compose restart private"), walk.blog.compose("restart")]);
    },
  },
  { name: "a prune", weight: 1, run: (walk) => walk.docker(`${walk.random.pick(["container", "network"])} prune -f`) },
  { name: "an engine restart", weight: 1, run: ({ engine }) => engine.stop().then(engine.up) },
];

export class GatewayWalk {
  log = new StepLog();
  answers = [];
  serial = 0;

  constructor(t, engine, seed) {
    Object.assign(this, { t, engine, seed, p: project(t, undefined, engine), blog: project(t, undefined, engine) });
  }

  get variables() {
    return { VERSION: this.version, MONITOR: this.version.startsWith("broken") ? "300ms" : "30s" };
  }

  async #create() {
    const { p, blog, t, engine } = this;
    const { pick } = random(this.seed);
    const networks = { shared: { external: true, name: `${p.name}-shared` } };
    const update_config = {
      delay: "0s",
      monitor: "${MONITOR:-30s}",
      order: pick(["start-first", "stop-first"]),
      failure_action: pick(["pause", "rollback"]),
    };
    const web = server("${VERSION}", {
      ports: [`127.0.0.1:${PORT}:8080`],
      healthcheck: { test: "case $$ANSWER in good*) nc 127.0.0.1 8080 -e true ;; *) false ;; esac", interval: "2s" },
      deploy: { replicas: 2, update_config, rollback_config: { delay: "0s" } },
    });
    const quick = { deploy: { update_config: { monitor: "100ms" } } };
    p.write("compose.yaml", { services: { web, private: server("private", quick) }, networks });
    blog.write("compose.yaml", { services: { web: server("blog") }, networks });
    await p.docker("network", "create", networks.shared.name);
    await Promise.all([blog.compose("up -d"), p.ok(`${EXPOSE} --http`)]);
    this.faultProxy = await faultProxy(t, p);
    const [program, ...args] = [
      ...engine.enter,
      process.execPath,
      `${ROOT}/test/support/load-process.js`,
      PORT,
      500,
      "GET",
    ];
    const load = start(program, args, { timeout: 0 });
    load.child.stdout.on("data", (text) => this.answers.push(...(text.match(/(?<=^answer ).*/gm) ?? [])));
    t.after(() => load.signal("SIGKILL"));
  }

  async go(length) {
    await this.#create();
    for (let number = 0; number <= length + 1; number++) {
      this.random = random(`${this.seed}/${number}`);
      const step = number === 0 || number > length ? STEPS[0] : this.random.weighted(STEPS, ({ weight }) => weight);
      this.log.begin(step.name);
      try {
        await step.run(this);
        await this.#check();
      } catch (error) {
        const containers = await this.p.docker("ps", "-a", "--format={{.Names}} {{.Status}} {{.Networks}}");
        assert.fail(`Seed ${this.seed}, step ${number} (${step.name}): ${error.message}\n${this.log}\n${containers}`);
      }
    }
  }

  /** What the gateway can reach is looked at too, since a wrong member may have had no request yet. */
  async #check() {
    assert.deepEqual(
      this.answers.filter((answer) => !/^good\d+$/.test(answer)),
      [],
      "A wrong container answered.",
    );
    for (const { Name, Config, NetworkSettings } of await this.p.containers()) {
      const member = `${this.p.name}.web-gateway` in NetworkSettings.Networks;
      assert.ok(!member || !Config.Env.some((entry) => /^ANSWER=(?!good)/.test(entry)), `${Name} was admitted.`);
    }
  }

  async ours(command) {
    const result = await this.p.start(command, this.variables).done;
    this.log.command(`orchestrate ${command} (${this.version})`, result);
    assert.ok([0, 1, 2].includes(result.status), `\`${command}\` gave ${result.status}.`);
    return result;
  }

  async docker(command) {
    const env = { ...this.engine.env, ...this.variables };
    this.log.command(`docker ${command}`, await run("docker", command.split(" "), { cwd: this.p.dir, env }));
  }
}

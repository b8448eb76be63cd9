// Our containers beside Compose's own, made from the same file in the same project, one after the other.

import assert from "node:assert/strict";
import { rmdir } from "node:fs/promises";
import { describe, it } from "node:test";
import { APP, freePort, project } from "../../support/project.js";
import { run } from "../../support/run.js";

const sleeper = (rest) => ({
  image: APP,
  command: ["sleep", "100000"],
  stop_signal: "SIGKILL",
  deploy: { update_config: { monitor: "100ms" } },
  ...rest,
});

/** The differences that docs/configuration.md states, and what no two containers have in common. */
function comparable(containers) {
  const named = (text) =>
    containers.reduce((result, { Id, Name }) => result.replaceAll(Id, Name).replaceAll(Id.slice(0, 12), "ID"), text);
  return containers.map((container) => {
    const { Name, Config, HostConfig, NetworkSettings, Mounts, Path, Args, Image, State } = JSON.parse(
      named(JSON.stringify(container)).replace(/volumes\/[0-9a-f]{64}|"Name":"[0-9a-f]{64}/g, (m) => m.slice(0, 8)),
    );
    for (const key of Object.keys(Config.Labels)) if (key.startsWith("docker-orchestrate.")) delete Config.Labels[key];
    const labels = Config.Labels;
    labels["com.docker.compose.depends_on"] = labels["com.docker.compose.depends_on"].split(",").sort().join();
    // A hash that covers another container's ID is checked by `up` below.
    if (
      /container:/.test(`${HostConfig.NetworkMode}${HostConfig.PidMode}${HostConfig.IpcMode}`) ||
      HostConfig.VolumesFrom
    )
      delete labels["com.docker.compose.config-hash"];
    if (Config.Healthcheck) Config.Healthcheck = { ...Config.Healthcheck, StartPeriod: 0, StartInterval: 0 };
    const sorted = (list) => list?.map((item) => JSON.stringify(item)).sort() ?? [];
    const networks = Object.entries(NetworkSettings.Networks).map(
      ([name, { Aliases, Links, IPAMConfig, DriverOpts, GwPriority }]) => ({
        name,
        Aliases: sorted(Aliases && [...new Set(Aliases)]),
        Links: sorted(Links),
        ...{ IPAMConfig, DriverOpts, GwPriority },
      }),
    );
    const lists = Object.fromEntries(
      ["Binds", "Mounts", "ExtraHosts", "Ulimits", "Links", "SecurityOpt"].map((key) => [
        key,
        [...new Set(sorted(HostConfig[key]))],
      ]),
    );
    return {
      Name,
      Path,
      Args,
      Image,
      running: State.Running,
      Config: { ...Config, Env: sorted(Config.Env) },
      HostConfig: { ...HostConfig, ...lists },
      networks,
      Mounts: sorted(Mounts),
    };
  });
}

const FILES = {
  "app.env": "FROM_FILE=1\nQUOTED='a b'\n",
  "site.conf": "from a file",
  "token.txt": "file secret",
  "data/keep": "",
  "base.yaml": { services: { base: sleeper({ environment: { BASE: "1" } }) } },
  "parts/more.yaml": { services: { included: sleeper({ volumes: ["./here:/here"] }) } },
  Dockerfile: `FROM ${APP}\nENTRYPOINT ["env"]\nCMD ["sleep", "100000"]\nEXPOSE 9000\nVOLUME /state\nENV FROM_IMAGE=1\nLABEL made=here\nUSER nobody\nWORKDIR /tmp\n`,
};

const MODELS = {
  "process settings": async () => ({
    include: ["parts/more.yaml"],
    services: {
      env: sleeper({
        environment: { A: "x$$y", B: "yes", EMPTY: "", UNSET: null, TEXT: "é\n\t\"'\\ {{a}} #" },
        env_file: "app.env",
        labels: { a: "$$b", "c.d": "" },
        annotations: { n: "1" },
      }),
      identity: sleeper({
        hostname: "box",
        domainname: "example.test",
        user: "65534:65534",
        group_add: ["7"],
        working_dir: "/tmp",
        tty: true,
        stdin_open: true,
      }),
      limits: sleeper({
        mem_limit: "64m",
        cpus: 0.5,
        cpu_shares: 512,
        pids_limit: 50,
        shm_size: "8m",
        ulimits: { nofile: { soft: 100, hard: 200 } },
        oom_score_adj: 10,
      }),
      guarded: sleeper({
        read_only: true,
        tmpfs: ["/run:size=1m"],
        cap_drop: ["ALL"],
        cap_add: ["CHOWN"],
        security_opt: ["no-new-privileges:true"],
        sysctls: { "net.core.somaxconn": 100 },
      }),
      open: sleeper({
        // Engine 20.10 cannot grant it on a machine that itself lacks a capability.
        privileged: (await run("docker", ["run", "--rm", "--privileged", APP, "true"])).status === 0,
        devices: ["/dev/null:/dev/other"],
        uts: "host",
        logging: { driver: "local", options: { "max-size": "1m" } },
      }),
      lasting: sleeper({
        restart: "unless-stopped",
        stop_grace_period: "3s",
        healthcheck: { test: "true", interval: "1s", timeout: "9s", retries: 5 },
      }),
      swarmish: sleeper({
        deploy: {
          replicas: 2,
          resources: { limits: { memory: "32m" } },
          restart_policy: { condition: "on-failure", max_attempts: 2 },
          update_config: { monitor: "100ms" },
        },
      }),
      extended: { extends: { file: "base.yaml", service: "base" } },
      built: sleeper({ image: undefined, build: "." }),
      cleared: sleeper({ image: undefined, build: ".", entrypoint: [""] }),
      emptied: sleeper({ image: undefined, build: ".", entrypoint: [] }),
    },
  }),
  "networks and shared namespaces": async () => ({
    services: {
      main: sleeper({
        container_name: "${PROJECT}-named",
        ipc: "shareable",
        ports: [`127.0.0.1:${await freePort()}:80`, `127.0.0.1:${await freePort()}:53/udp`, "127.0.0.1::81"],
        expose: ["7000"],
        volumes: ["/scratch"],
        dns: ["127.0.0.53"],
        dns_search: ["example.test"],
        extra_hosts: ["one:192.0.2.1", "two:192.0.2.2"],
        networks: {
          front: { aliases: ["www"], priority: 5 },
          back: { ipv4_address: "10.213.77.9", mac_address: "02:42:ac:11:65:43" },
        },
      }),
      net: sleeper({ image: undefined, build: ".", network_mode: "service:main" }),
      pid: sleeper({ pid: "service:main", ipc: "service:main", networks: ["back"] }),
      from: sleeper({ volumes_from: ["main"], networks: ["back"] }),
      linked: sleeper({
        links: ["main:alias"],
        networks: ["front"],
        depends_on: { pid: { condition: "service_started", restart: true } },
      }),
      alone: sleeper({ network_mode: "none" }),
      bridged: sleeper({ network_mode: "bridge" }),
      hosted: sleeper({ network_mode: "host" }),
    },
    networks: {
      front: { name: "${PROJECT}-front", labels: { a: "b" } },
      back: { internal: true, ipam: { config: [{ subnet: "10.213.77.0/24" }] } },
    },
  }),
  "volumes, configs, secrets and hooks": async () => ({
    services: {
      mounts: sleeper({
        volumes: [
          "named:/named",
          "named:/again:ro",
          "./data:/bound:ro",
          "./made:/made",
          "/anonymous",
          { type: "tmpfs", target: "/memory", tmpfs: { size: 100000 } },
          { type: "volume", source: "other", target: "/bare", volume: { nocopy: true } },
          { type: "bind", source: "./data", target: "/long" },
        ],
      }),
      files: sleeper({
        configs: [
          "inline",
          "mounted",
          { source: "variable", target: "/etc/deep/er/variable", mode: "0640", uid: "65534", gid: "65534" },
        ],
        secrets: ["token", "filed", { source: "token", target: "renamed", mode: "0400" }],
        post_start: [
          {
            command: "sh -c 'echo $$WORD $$(id -u) $$PWD > /tmp/hook'",
            user: "nobody",
            working_dir: "/etc",
            environment: { WORD: "hello" },
          },
        ],
      }),
    },
    volumes: { named: null, other: { name: "${PROJECT}-other", labels: { a: "b" } } },
    configs: {
      inline: { content: "cost: $$5\n" },
      mounted: { file: "site.conf" },
      variable: { environment: "SETTING" },
    },
    secrets: { token: { environment: "TOKEN" }, filed: { file: "token.txt" } },
  }),
};
const LISTING =
  "for f in /inline /mounted /etc/deep/er/variable /run/secrets/* /tmp/hook; do stat -c '%n %a %u %g' $f; cat $f; done";

describe("a deploy starts the same containers as Compose", { concurrency: 2 }, () => {
  for (const [title, model] of Object.entries(MODELS)) {
    it(`with ${title}`, async (t) => {
      const p = project(t, await model(), { files: FILES, env: { TOKEN: "from the environment", SETTING: "a=$b" } });
      const snapshot = async () => ({
        containers: comparable(await p.containers()),
        files: (await p.ids("files")).length > 0 ? await p.sh("files", LISTING) : "",
        networks: await p.docker(
          "network",
          "ls",
          "--no-trunc",
          `--filter=label=com.docker.compose.project=${p.name}`,
          '--format={{.Name}} {{.Internal}} {{.Label "com.docker.compose.config-hash"}}',
        ),
      });
      await p.compose("up -d");
      const theirs = await snapshot();
      assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
      await p.compose("down -v");

      for (const command of ["deploy", "deploy --force"]) {
        await p.ok(command);
        const ids = await p.ids();
        if (command === "deploy") assert.deepEqual(await snapshot(), theirs);
        await p.compose("up -d");
        assert.deepEqual(await p.ids(), ids, `Compose recreated something after ${command}`);
      }
      assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
      await p.compose("down -v");
      assert.deepEqual(await p.ids(), []);
    });
  }

  it("with use_api_socket", async (t) => {
    // An engine whose socket is elsewhere makes an empty folder of that name.
    t.after(() => rmdir("/var/run/docker.sock").catch(() => {}));
    // With no network to join it cannot start, and so never has the socket.
    const service = sleeper({
      use_api_socket: true,
      environment: { A: "b" },
      network_mode: "container:${PROJECT}-none",
    });
    const p = project(t, { services: { agent: service } });
    if (!(await p.compose("config").catch(() => {}))) return t.skip("this Compose has no use_api_socket");
    const snapshot = async () => {
      const [{ Id, Config, Mounts }] = await p.containers();
      const file = await p
        .docker("cp", `${Id}:/run/secrets/docker/config.json`, "-")
        .catch(() => "{ some versions of Compose write none }");
      return [Config.Env.sort(), Config.Labels["com.docker.compose.config-hash"], Mounts, /\{.*\}/s.exec(file)[0]];
    };
    await p.compose("up -d").catch(() => {});
    const theirs = await snapshot();
    await p.compose("down");
    await p.exits(1, "deploy");
    assert.deepEqual(await snapshot(), theirs);
  });

  it("with pre_start, which runs before each new container and can fail it", async (t) => {
    const pre_start = [{ command: ["sh", "-c", "echo $$V >> /data/log; exit ${STATUS:-0}"] }];
    const p = project(t, {
      services: { web: sleeper({ environment: { V: "${V:-1}" }, volumes: ["/data"], pre_start }) },
    });
    if (!(await p.compose("config").catch(() => {}))) return t.skip("this Compose has no pre_start");
    await p.ok("deploy");
    await p.ok("deploy", { V: "2" });
    assert.match((await p.exits(1, "deploy", { V: "3", STATUS: "5" })).stdout, /pre_start exited with status 5/);
    assert.equal(await p.sh("web", "cat /data/log"), "1\n2\n3");
  });
});

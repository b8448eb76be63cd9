import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { describe, it } from "node:test";
import { EXPOSE } from "../../support/gateway.js";
import { app, BIN, BROKEN, freePort, idle, project, V2 } from "../../support/project.js";
import { run, start, until } from "../../support/run.js";

const WAIT = "trap 'exit 0' TERM; echo waiting; sleep 100000 & wait";
const oneOffs = async (p) => (await p.containers()).filter(({ Name }) => Name.includes("-run-"));

async function waiting(p, ...words) {
  const command = p.start(["run", ...words, "--", "sh", "-c", WAIT]);
  await command.printed(/waiting/);
  return command;
}

describe("run", { concurrency: 2 }, () => {
  it("gives a command the revision that serves, and nothing by which it could be found", async (t) => {
    const web = app({
      hostname: "shop",
      restart: "always",
      ports: [`127.0.0.1:${await freePort()}:8080`],
      secrets: ["token"],
    });
    const proxied = idle({
      environment: { VIRTUAL_HOST: "shop.example.com" },
      labels: { "traefik.http.routers.shop.rule": "Host(`shop.example.com`)", caddy: "shop.example.com" },
      ports: [`127.0.0.1:${await freePort()}:8080`],
    });
    const TOKEN = "zz-token-value";
    const p = project(t, { services: { web, proxied }, secrets: { token: { environment: "TOKEN" } } });
    await p.ok(`${EXPOSE} --http`, { TOKEN });
    await p.ok("deploy", { TOKEN });
    await p.exits(1, "deploy web", { ...BROKEN, TOKEN });
    const before = await p.ids();

    await t.test("with no files: its variables and secrets, input, both outputs and the exit status", async () => {
      const script = 'cat; echo "$VERSION $EXTRA $(cat /run/secrets/token)"; echo complaint >&2; exit 42';
      const args = ["-p", p.name, "run", "web", "-e", "EXTRA=$x", "--", "sh", "-c", script];
      const { stdout, stderr } = await p.exits(42, args, {}, { cwd: tmpdir(), input: "input\n" });
      assert.deepEqual([stdout, stderr], [`input\nv1 $x ${TOKEN}\n`, "complaint\n"]);
      await p.exits(127, "run web -- no-such-program");
    });

    await t.test("a terminal where there is one", { skip: process.platform !== "linux" }, async () => {
      const line = `"$BIN" -p ${p.name} run web -- sh -c 'test -t 0 && test -t 1 && exit 5'`;
      assert.equal((await run("script", ["-qec", line, "/dev/null"], { env: { BIN }, cwd: tmpdir() })).status, 5);
      const waiting = start(
        "script",
        ["-qec", `exec "$BIN" -p ${p.name} run web -- sh -c 'echo up; exec sleep 1000'`, "/dev/null"],
        { env: { BIN } },
      );
      await waiting.printed(/up/);
      waiting.signal("SIGKILL");
      await until(async () => (await p.docker("ps", "-aq", `--filter=name=${p.name}-web-run`)) === "");
    });

    await t.test("no command without --, whose flags would be taken for ours", async () => {
      assert.match((await p.exits(2, "run web rm -f old")).stderr, /put -- before the command/);
    });

    const [first, second] = await Promise.all([waiting(p, "web"), waiting(p, "proxied")]);

    await t.test("no alias, port, gateway network, proxy label or restart policy", async () => {
      const found = await oneOffs(p);
      assert.equal(found.length, 2);
      for (const { Config, HostConfig, NetworkSettings } of found) {
        assert.deepEqual(Object.keys(NetworkSettings.Networks), [`${p.name}_default`]);
        assert.deepEqual(Object.values(NetworkSettings.Ports).flat().filter(Boolean), []);
        assert.equal(HostConfig.RestartPolicy.Name, "no");
        assert.doesNotMatch(JSON.stringify([Config.Labels, Config.Env]), /example\.com/);
        const [{ Aliases, DNSNames }] = Object.values(NetworkSettings.Networks);
        assert.deepEqual(
          [Aliases, DNSNames].flat().filter((name) => ["web", "shop", "proxied"].includes(name)),
          [],
        );
      }
      assert.deepEqual(
        (await p.ids()).filter((id) => !found.some(({ Id }) => Id === id)),
        before,
      );
    });

    await t.test("a deploy and Compose leave it alone, and ps and status show it", async () => {
      const facts = async () => (await oneOffs(p)).map(({ Id, State }) => [Id, State.StartedAt]);
      const started = await facts();
      await p.ok("deploy", { ...V2, TOKEN });
      await p.compose("up -d --remove-orphans", { ...V2, TOKEN });
      await p.compose("restart proxied", { TOKEN });
      assert.deepEqual(await facts(), started);
      assert.match(
        (await p.ok(`ps web -p ${p.name}`)).stdout,
        /-web-1 +web +3 .*\n\S+-web-run-\w+ +web +- +Running \(one-off\)/,
      );
      assert.match(
        (await p.ok(`status -p ${p.name}`)).stdout,
        /^web +1\/1 .*-web-run-\w+: a one-off container that /ms,
      );
    });

    await t.test("it is gone after Ctrl-C, and after a kill", async () => {
      first.signal("SIGINT");
      assert.equal((await first.done).status, 130);
      assert.deepEqual(
        (await oneOffs(p)).map(({ Name }) => Name.includes("-proxied-")),
        [true],
      );
      second.signal("SIGKILL");
      await until(async () => (await oneOffs(p)).length === 0);
    });
  });

  it("is no second writer unless it is told to be", async (t) => {
    const services = {
      db: idle({ volumes: ["db:/var/lib/postgresql/data"] }),
      files: idle({ volumes: ["files:/files", "/scratch"] }),
      shared: idle({ replicas: 2, volumes: ["uploads:/uploads"], update: { parallelism: 0 } }),
    };
    const p = project(t, { services, volumes: { db: null, files: null, uploads: null } });
    await p.ok("deploy");

    await t.test("asks about data that one container has to itself, and not about shared data", async () => {
      assert.match(
        (await p.exits(2, "run files -- touch /files/a")).stderr,
        /files-1 has volume \S+ to itself.*--yes/s,
      );
      assert.match((await p.exits(1, "run files --read-only-data -- touch /files/b")).stderr, /Read-only file system/);
      await p.ok("run files --yes -- touch /files/c");
      assert.equal(await p.sh("files", "ls /files"), "c");
      await p.ok("run shared -- touch /uploads/a");
    });

    await t.test("refuses a second database server, even with --yes", async () => {
      assert.match((await p.exits(2, "run db --yes -- postgres")).stderr, /second database on volume/);
    });

    await p.compose("stop db");
    assert.match((await p.exits(2, "run db -- true")).stderr, /db-1, which is stopped/);
    const repair = await waiting(p, "db", "--yes");

    await t.test("a deploy does not start the service beside it", async () => {
      assert.match((await p.exits(2, "deploy db")).stderr, /would write to \S+ while \S+-db-run-\w+ .*still does/);
    });

    await t.test("down ends it, and keeps the volumes", async () => {
      const volumes = (await p.containers("files"))[0].Mounts.map(({ Name }) => Name);
      t.after(() => run("docker", ["volume", "rm", ...volumes]));
      await p.ok("down");
      await repair.done;
      assert.deepEqual(await p.containers(), []);
      await p.docker("volume", "inspect", ...volumes, `${p.name}_db`);
    });
  });
});

import assert from "node:assert/strict";
import { existsSync, mkdirSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { brotliDecompressSync } from "node:zlib";
import { NO_LAB } from "../../support/engine.js";
import { app, BIN, freePort, HAPROXY, idle, project } from "../../support/project.js";
import { expectStatus, run } from "../../support/run.js";
import { sshEndpoint } from "../../support/servers.js";

async function storedHistory(p) {
  const [id] = (await p.docker("network", "ls", "-q", `--filter=name=orchestrate.${p.name}.history`)).split("\n");
  const data = await p.docker("network", "inspect", '--format={{index .Labels "docker-orchestrate.data"}}', id);
  return brotliDecompressSync(Buffer.from(data.split(":")[1], "base64")).toString();
}

const sentVolumes = async (p) =>
  (await p.docker("volume", "ls", "-q", `--filter=label=docker-orchestrate.sent=${p.name}`))
    .split("\n")
    .filter(Boolean);

describe("deploy --send, with files", () => {
  it("rolls a change out, and undoes configs and mounts but no secret, without the files", async (t) => {
    const web = idle({
      read_only: true,
      user: "65534",
      volumes: ["./site:/site:ro", "./one.txt:/etc/one.txt:ro"],
      configs: [{ source: "settings", target: "/etc/settings" }],
      secrets: [{ source: "token", uid: "65534", mode: "0400" }],
    });
    const model = {
      services: { web },
      configs: { settings: { file: "settings" } },
      secrets: { token: { file: "site/token" } },
    };
    const p = project(t, model);
    const write = (version) => {
      for (const name of ["site/deep/page", "one.txt", "settings"]) p.write(name, `${version} `, 0o644);
      p.write("site/token", `password-${version}`, 0o600);
    };
    const seen = () => p.sh("web", "cat /site/link /etc/one.txt /etc/settings /run/secrets/token");
    write("a");
    symlinkSync("deep/page", `${p.dir}/site/link`);
    await p.ok("deploy --send");
    assert.equal(await seen(), "a a a password-a");
    assert.equal(await p.sh("web", "echo /site/*"), "/site/deep /site/link", "a folder's versions hold no secret");
    assert.equal(await p.sh("web", "stat -c '%u %a' /run/secrets/token"), "65534 400");
    write("a");
    assert.match((await p.ok("deploy --send")).stdout, /Nothing to do/);

    write("b");
    await p.compose("restart");
    assert.equal(await seen(), "a a a password-a", "it has copies, not this machine's files");
    assert.match((await p.ok("deploy --send")).stdout, /web: update.*the config at \/etc\/settings/);
    assert.equal(await seen(), "b b b password-b");
    const history = await storedHistory(p);
    assert.match(history, /run\/secrets\/token/);
    assert.doesNotMatch(history, /password-/);
    assert.equal((await sentVolumes(p)).length, 7, "two versions of three, and one of the secret");

    for (const name of ["site", "one.txt", "settings", "compose.yaml"]) rmSync(`${p.dir}/${name}`, { recursive: true });
    const { stdout } = await p.ok(`rollout undo -p ${p.name}`);
    assert.match(stdout, /secret at \/run\/secrets\/token keeps its present value/);
    assert.doesNotMatch(stdout, /not restored/);
    assert.equal(await seen(), "a a a password-b");

    const mounted = (await p.containers())[0].Mounts.map(({ Name }) => Name);
    await p.docker("volume", "rm", ...(await sentVolumes(p)).filter((name) => !mounted.includes(name)));
    const lost = await p.exits(2, `rollout undo web --to-revision 2 -p ${p.name}`);
    assert.match(lost.stderr, /as it was sent, and its volume \S+ is gone/);
    await p.ok(`down -p ${p.name}`);
    assert.deepEqual(await sentVolumes(p), []);
  });

  it("gives a gateway its certificate, and then leaves that gateway alone", async (t) => {
    const web = app({ ports: [`127.0.0.1:${await freePort()}:8080`] });
    const p = project(t, { services: { web } }, { env: { ORCHESTRATE_GATEWAY_IMAGE: HAPROXY } });
    const request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab";
    expectStatus(
      await run("sh", ["-c", `${request} -keyout key -out cert && cat key cert >site.pem`], { cwd: p.dir }),
      0,
    );
    await p.ok("expose web --http --certificate site.pem");
    assert.match((await p.ok("deploy --send")).stdout, /send file \S+site.pem: web-gateway mounts it/);
    assert.match((await p.ok("deploy --send")).stdout, /Nothing to do/);
  });

  it("leaves a folder that a service writes to where it is, and refuses one that is too large", async (t) => {
    const services = { app: idle({ volumes: ["./up:/up"] }), web: idle({ volumes: ["./up:/up:ro", "./big:/big:ro"] }) };
    const p = project(t, { services }, { files: { "big/file": "", "up/old": "" } });
    truncateSync(`${p.dir}/big/file`, 251_000_000);
    assert.match((await p.exits(2, "deploy --send")).stderr, /big is too large to send: the most is 250 MB/);
    writeFileSync(`${p.dir}/big/file`, "");
    await p.ok("deploy --send");
    await p.sh("app", "echo uploaded >/up/new");
    assert.equal(await p.sh("web", "cat /up/new"), "uploaded");
  });

  it("refuses a path that a server lacks, but lets a folder to write to start out empty", {
    skip: NO_LAB,
  }, async (t) => {
    const p = project(t, { services: { web: idle({ volumes: ["./data:/data", "./${SITE:-site}:/site:ro"] }) } });
    const ssh = await sshEndpoint(t);
    const remote = { ...ssh.env, DOCKER_HOST: ssh.docker.replace("host=", ""), DOCKER_CONTEXT: undefined };
    const { stderr } = await p.exits(2, "deploy", remote);
    assert.match(stderr, /mounts \S+site, which the engine's machine does not have/);
    assert.deepEqual([await p.ids(), existsSync(`${p.dir}/site`)], [[], false]);
    mkdirSync(`${p.dir}/site`);
    await p.ok("deploy");
    assert.ok(existsSync(`${p.dir}/data`));
    assert.match(
      (await p.ok("deploy", { SITE: "other" })).stderr,
      /other does not exist, so Docker mounts an empty folder/,
    );
  });

  it("names --send for a file that only this machine has", { skip: NO_LAB }, async (t) => {
    const p = project(t, { services: { web: idle({ volumes: ["./here/app.conf:/app.conf:${MODE:-ro}"] }) } });
    mkdirSync(`${p.dir}/here`);
    // The command gets mounts of its own, which the engine does not see.
    const script = 'mount -t tmpfs none here && echo local >here/app.conf && exec "$0" deploy "$@"';
    const deploy = async (status, flags, env) =>
      expectStatus(await run("unshare", ["--mount", "sh", "-c", script, BIN, ...flags], { cwd: p.dir, env }), status);
    assert.match((await deploy(2, [])).stderr, /does not have.*\nThis machine has it.*--send/);
    assert.match((await deploy(2, ["--send"], { MODE: "rw" })).stderr, /mount it with :ro/);
    await deploy(0, ["--send"]);
    await p.ok("scale web=2");
    assert.equal(await p.docker("exec", `${p.name}-web-2`, "cat", "/app.conf"), "local");
    assert.equal(existsSync(`${p.dir}/here/app.conf`), false);
  });
});

import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { describe, it } from "node:test";
import { deployment, env } from "../../support/manifests.js";
import { namespace, sleeper } from "../../support/namespace.js";
import { APP, idle, project } from "../../support/project.js";

const WAIT = "trap 'exit 0' TERM; sleep 100000 & wait";

describe("secrets", { concurrency: 2 }, () => {
  it("from an env file are hidden in a command, a health check and a label, from history alone", async (t) => {
    const cache = idle({
      command: ["sh", "-c", `: \${REDIS_PASSWORD} \${PIN_KEY} \${COLOUR} --token zzliteral; ${WAIT}`],
      healthcheck: { test: ["CMD-SHELL", ": ${REDIS_PASSWORD}"], interval: "4s" },
      labels: { backup: "with ${REDIS_PASSWORD}" },
    });
    const p = project(
      t,
      { include: ["cache/compose.yaml"] },
      {
        files: {
          "cache/compose.yaml": { services: { cache } },
          "cache/.env": "PIN_KEY=zz1\n",
          ".env": "REDIS_PASSWORD=zzfirst\nCOLOUR=green\n",
        },
      },
    );
    await p.ok("deploy");
    p.write(".env", "REDIS_PASSWORD=zzsecond\nCOLOUR=green\n");
    await p.ok("deploy");
    await p.ok("deploy --exit-code", { OTHER_TOKEN: "backup" });

    const history = async (flags) =>
      (await p.ok(`rollout history cache -p ${p.name} ${flags}`, {}, { cwd: tmpdir() })).output;
    const second = await history("--revision 2");
    assert.match(second, /^-.*with <hidden: old value>.*^\+.*with <hidden: new value>/ms);
    assert.match(second, /<hidden> green --token <hidden>/);
    assert.doesNotMatch(second + (await history("--revision 1 --format json")), /zz/);
    assert.match(await history("--revision 2 --show-secrets"), /zzsecond zz1 green/);
  });

  it("are hidden in text that others write", async (t) => {
    const script = "echo jdbc:mysql://db?password=$$SHORT $$DB_PASS; cat /run/secrets/key";
    const model = (web) => ({
      "x-pre-deploy-host-command": "echo hook ${HOOK_TOKEN}",
      services: { web: idle({ environment: { SHORT: "zz1", DB_PASS: "zzvariable" }, secrets: ["key"], ...web }) },
      secrets: { key: { file: "./key" } },
    });
    const files = { key: "zzfilesecret\n", ".env": "HOOK_TOKEN=zzhooktoken\n" };
    const p = project(t, model({ command: ["sh", "-c", `${script}; ${WAIT}`] }), { files });

    await t.test("a hook's output", async () => {
      assert.match((await p.ok("deploy")).output, /hook <hidden>/);
    });

    await t.test("a container's log", async () => {
      assert.equal(
        (await p.ok(`logs web --no-log-prefix -p ${p.name}`)).output,
        "jdbc:mysql://db?password=<hidden> <hidden>\n<hidden>\n",
      );
    });

    await t.test("a crashed container's last output", async () => {
      p.write("compose.yaml", model({ command: ["sh", "-c", `${script}; exit 1`] }));
      const crashed = await p.exits(1, "deploy");
      assert.match(crashed.output, /password=<hidden>/);
      assert.doesNotMatch(crashed.output, /zz/);
    });

    await t.test("the engine's reason for a failed start", async () => {
      p.write("compose.yaml", model({ entrypoint: ["zzfilesecret"] }));
      const unstarted = await p.exits(1, "deploy --format json");
      assert.match(JSON.parse(unstarted.stdout).services[0].failures[0].reason, /<hidden>/);
      assert.doesNotMatch(unstarted.output, /zz/);
    });

    await t.test("that reason in history's events", async () => {
      const described = await p.ok(`describe deployment web -p ${p.name}`);
      assert.match(described.output, /failed: .*<hidden>/);
      assert.doesNotMatch(described.output, /zz/);
    });
  });

  it("are hidden although they are hard to recognise", async (t) => {
    const web = idle({ command: ["sh", "-c", `: \${MAILGUN} \${lower_case}; echo zz%40%2Fword; ${WAIT}`] });
    const files = { ".env": "MAILGUN=zz-4f9a1c\nDB_PW=zz@/word\nOLD_PASSWORD=abc$zzsecondhalf\n" };
    const p = project(t, { services: { web } }, { files });
    const { output } = await p.ok("deploy");
    assert.match(output, /"lower_case" variable is not set/);

    await t.test("in a diff, under a name that does not look secret", async () => {
      const diff = await p.ok(`rollout history web --revision 1 -p ${p.name}`, {}, { cwd: tmpdir() });
      assert.doesNotMatch(diff.output, /4f9a1c/);
    });

    await t.test("in a log when URL-encoded, and in a warning when a $ cuts one in two", async () => {
      assert.doesNotMatch(output + (await p.ok("logs web")).output, /zz/);
    });
  });

  it("are hidden in a manifest's arguments and probes", async (t) => {
    const k = namespace(t);
    const container = sleeper({
      args: ["--password", "zz1"],
      env: env({ DB_PASS: "zzvariable" }),
      readinessProbe: { exec: { command: ["echo", "zzvariable", "redis://:zz2@cache"] }, periodSeconds: 60 },
    });
    await k.apply(deployment("web", container));
    for (const args of [
      "rollout history web --revision 1",
      "describe pod web",
      "describe deployment web --format json",
    ]) {
      const text = await k.text(args);
      assert.match(text, /<hidden/, args);
      assert.doesNotMatch(text, /zz\d|zzvariable/, args);
    }
  });

  it("beside the lines that expose edits are hidden, and nothing of the gateway's file is", async (t) => {
    const web = { image: APP, environment: { DB_PASSWORD: "zz1", AUTHZ: "zzvariable" }, ports: ["8080:8080"] };
    const p = project(t, { services: { web } });
    const { diff } = await p.json("expose web --http --dry-run --format json");
    assert.match(diff, /@@\n- +ports:/);
    assert.doesNotMatch(diff, /DB_PASSWORD|AUTHZ/);
    assert.doesNotMatch(diff, /^\+.*<hidden>/m);
  });

  it("are hidden where Compose quotes what it cannot read", async (t) => {
    const p = project(t, { services: { web: { image: APP, ports: ["${API_KEY:-80}:80"] } } });
    for (const [line, cause] of [
      ['DB_PASSWORD="zzsecret', /\.env: line \d: unterminated quoted value <hidden>/],
      ["DB$PASSWORD=zzsecret", /\.env: line 1: unexpected character "\$" in variable name <hidden>/],
      ["DB_PASSWORD=zzsecret${", /\.env: Invalid template: <hidden>/],
      ["API_KEY=zzsecret", /invalid hostPort: <hidden>/],
    ]) {
      p.write(".env", `${line}\n`);
      const { output } = await p.exits(2, "deploy --format json");
      assert.match(output, cause);
      assert.doesNotMatch(output, /zzsecret/);
    }
  });
});

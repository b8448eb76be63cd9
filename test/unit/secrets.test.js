import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { DEFAULT_STRATEGY } from "../../src/model/workload.ts";
import { Concealer } from "../../src/secrets/concealer.ts";
import { hider, mapStrings, variableSecrets, withSensitive } from "../../src/secrets/sensitive.ts";
import { revisionDiff } from "../../src/views/revision-diff.ts";

const workloadOf = (definition, more) => ({
  name: "cache",
  image: "redis",
  definition,
  resources: {},
  strategy: DEFAULT_STRATEGY,
  ...more,
});

describe("an unknown secret, however short, is hidden by its context", () => {
  // § stands for the secret.
  for (const text of [
    "jdbc:postgresql://db/shop?user=shop&password=§&ssl=true",
    "Server=db;Uid=sa;Pwd=§;",
    "cannot reach postgres://shop:§@db:5432/shop",
    "redis://:§@cache",
    "redis-server --requirepass § --port 6380",
    "app --db-password=§",
    'app --api-key "§" serve',
    "redis-cli -h cache -a § ping",
    "mysqladmin ping -uroot -p§",
    "curl -fsS -u admin:§ http://localhost",
    "Authorization: Bearer §",
    '{"user":"shop","password":"§"}',
    "      DB_PASSWORD: §",
    '-      - "STRIPE_KEY=§"',
    "environment: { PGPASS_KEY: § }",
    "PGPASSWORD=§ psql",
    "traefik.http.middlewares.auth.basicauth.users=§",
  ]) {
    it(text, () => assert.equal(hider([])(text.replace("§", "x7!")), text.replace("§", "<hidden>")));
  }

  for (const [data, hidden] of [
    [
      ["redis-server", "--requirepass", "two words", "--save"],
      ["redis-server", "--requirepass", "<hidden>", "--save"],
    ],
    [
      ["CMD", "mysqladmin", "ping", "-pabc"],
      ["CMD", "mysqladmin", "ping", "-p<hidden>"],
    ],
    [{ "backup.password": "a b" }, { "backup.password": "<hidden>" }],
    [
      { name: "X-Api-Key", value: "abc" },
      { name: "X-Api-Key", value: "<hidden>" },
    ],
  ]) {
    it(JSON.stringify(data), () => assert.deepEqual(mapStrings(data, hider([])), hidden));
  }
});

describe("ordinary text stays as it is", () => {
  for (const text of [
    "error: invalid token: expired",
    "Access denied for user 'root' (using password: YES)",
    "GET http://api:8080/users/@me",
    "pull shop:2@sha256:abc",
    "proxy_pass http://web; bypass=cache",
    "psql --no-password shop",
    "login --password-stdin registry",
    "redis-cli -a $REDIS_PASSWORD ping",
    "DB_PASSWORD: ${DB_PASSWORD}",
    "--password-file /run/secrets/db",
    "mysql -p --port=3306",
  ]) {
    it(text, () => assert.equal(hider([])(text), text));
  }
});

it("a known value is hidden line by line, and overlapping values leave no rest", () => {
  const hide = hider(["first line\nsecond line", "abcdefgh", "efghijkl", "short"]);
  assert.equal(hide("second line, abcdefghijkl, short"), "<hidden>, <hidden>, short");
});

it("a variable is sensitive by its name, unless it is a switch, a version or a path", () => {
  const variables = {
    DB_PASS: "one",
    DATABASE_URL: "postgres://u:two@db",
    SSH_KEY_FILE: "three",
    AUTH_ENABLED: "true",
    KEYCLOAK_VERSION: "26.0.1",
    PASSWORD_FILE: "/etc/password",
    PWD: "/srv/shop",
    COLOUR: "green",
  };
  assert.deepEqual(variableSecrets(variables), ["one", "two", "three"]);
});

it("a workload notes only the secrets that its definition holds", () => {
  const workload = workloadOf({ command: ["serve", "abc", "two", "words"], labels: { a: "x-longvalue" } });
  const values = ["abc", "erv", "two words", "longvalue", "only-in-a-hook"];
  assert.deepEqual(withSensitive(workload, values).sensitive, ["abc", "longvalue", "two", "words"]);
});

describe("a revision's diff", () => {
  const revision = (number, secret, more) => ({
    number,
    pinned: { imageId: "sha256:1", files: {} },
    workload: workloadOf({ command: ["sh", "-c", `login ${secret} && serve`] }, more),
  });
  const diff = (before, after) => revisionDiff(before, after, { values: [], others: [after.workload] });
  const CHANGED = /^-.*login <hidden: old value> && serve.*\n\+.*login <hidden: new value> && serve/m;

  it("shows that a secret changed, but not how", () => {
    assert.match(diff(revision(1, "old", { sensitive: ["old"] }), revision(2, "new", { sensitive: ["new"] })), CHANGED);
  });

  it("finds the secret of a revision that noted none, where a later one has its own", () => {
    assert.match(diff(revision(1, "old"), revision(2, "new", { sensitive: ["new"] })), CHANGED);
  });
});

describe("a message of ours", () => {
  const concealer = new Concealer();
  concealer.add(() => ["volume", "sentry-1", "s3cr3t-value"]);
  concealer.spare(["sentry-1-data"]);
  for (const [text, shown = text] of [
    ["The external volume sentry-1-data does not exist."],
    ["web failed: no such file s3cr3t-value", "web failed: no such file <hidden>"],
    ['exec: "volume": not found', 'exec: "<hidden>": not found'],
    ["Compose: invalid port sentry-1", "Compose: invalid port <hidden>"],
    ["HAProxy rejects it:\nunknown keyword volume", "HAProxy rejects it:\nunknown keyword <hidden>"],
  ]) {
    it(`keeps its words and names, and hides what it quotes: ${text}`, () => assert.equal(concealer.own(text), shown));
  }
  it("does not weaken the hiding of other text", () =>
    assert.equal(concealer.foreign("volume sentry-1"), "<hidden> <hidden>"));
});

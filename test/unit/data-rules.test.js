// Which plans could harm data, and what the planner does about each.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { mountsOf } from "../../src/model/identity.ts";
import { holdsDatabase, schedulerSign } from "../../src/model/programs.ts";
import { declare } from "../../src/sources/compose/workloads.ts";
import { plan, running } from "../support/plans.js";

const PG = "/var/lib/postgresql/data";
const ANONYMOUS = "a".repeat(64);
const volume = (source, target, more) => ({ volumes: [{ type: "volume", source, target, ...more }] });
const bind = (source, target) => ({ volumes: [{ type: "bind", source, target }] });
const has = (source, target, more) => ({
  mounts: [{ type: source.startsWith("/") ? "bind" : "volume", source, target, writable: true }],
  ...more,
});
const replicas = (count) => ({ deploy: { replicas: count } });
const postgres = { image: "postgres:17", ...volume("data", PG) };
const uploads = { image: "app", ...volume("files", "/uploads") };
const db = (hash = "new", more = {}) => running("db", 1, hash, has("data", PG, { image: "postgres:17", ...more }));
const web = (number = 1, hash = "new") => running("web", number, hash, has("files", "/uploads"));
const foreign = (more) => ({ ...db(), name: "other-db-1", project: "other", live: true, ...more });

/** "refuses", "asks" or "goes on", with the words. */
function verdict(...facts) {
  try {
    const { questions } = plan(...facts);
    return questions.length > 0 ? `asks: ${questions.join("\n")}` : "goes on";
  } catch (error) {
    if (error.kind !== "refused") throw error;
    return `refuses: ${error.message}`;
  }
}
const table = (title, rows) =>
  describe(title, () => {
    for (const [name, expected, ...facts] of rows) it(name, () => assert.match(verdict(...facts), expected));
  });

const BUILT = { imageDefaults: { command: "docker-entrypoint.sh postgres", dataFolder: PG } };
table("a further writer", [
  ["a second replica of a database", /^refuses: .*volume data/, { db: { ...postgres, ...replicas(2) } }, [db()]],
  ["two replicas of a database from the start", /^refuses/, { db: { ...postgres, ...replicas(2) } }],
  ["a database in a folder", /^refuses/, { db: { image: "mine", ...bind("/srv/pg", PG), ...replicas(2) } }],
  [
    "a database that PGDATA gives away",
    /^refuses/,
    { db: { image: "mine", environment: { PGDATA: "/x/pg" }, ...volume("data", "/x"), ...replicas(2) } },
    [],
    BUILT,
  ],
  [
    "an app that only shares a database's PGDATA",
    /^goes on/,
    { web: { image: "app", environment: { PGDATA: "/x/pg" }, ...volume("files", "/x"), ...replicas(2) } },
  ],
  [
    "two built databases",
    /^refuses/,
    { db: { ...postgres, image: "p-db" }, copy: { ...postgres, image: "p-copy" } },
    [],
    BUILT,
  ],
  [
    "a database whose newer image is pointed at the files of one that stays",
    /^refuses/,
    { copy: { ...postgres, environment: { PGDATA: PG } } },
    [db()],
    { imageDefaults: { dataFolder: `${PG}/18` } },
  ],
  [
    "a database on a folder within another's",
    /^refuses/,
    { db: { ...postgres, ...bind("/srv/pg/own", PG) } },
    [],
    {
      foreignContainers: [foreign(has("/srv/pg", PG, { dataFolder: `${PG}/own` }))],
      places: { "/srv/pg": { path: "/srv/pg" }, "/srv/pg/own": { path: "/srv/pg/own" } },
    },
  ],
  [
    "databases on two parts of a volume",
    /^goes on/,
    Object.fromEntries(
      ["db", "other"].map((subpath) => [subpath, { ...postgres, ...volume("data", PG, { volume: { subpath } }) }]),
    ),
    [db()],
  ],
  ["a second replica on data of no known kind", /^asks: .*to itself/, { web: { ...uploads, ...replicas(2) } }, [web()]],
  ["a third replica beside two", /^goes on/, { web: { ...uploads, ...replicas(3) } }, [web(1), web(2)]],
  ["two replicas on a new volume", /^goes on/, { web: { ...uploads, ...replicas(2) } }],
  [
    "a second replica that only reads",
    /^goes on/,
    { web: { image: "app", ...volume("files", "/uploads", { read_only: true }), ...replicas(2) } },
    [web()],
  ],
  [
    "a second replica on a socket",
    /^goes on/,
    { web: { image: "app", ...bind("/run/docker.sock", "/docker.sock"), ...replicas(2) } },
    [running("web", 1, "new", has("/run/docker.sock", "/docker.sock"))],
  ],
  ["a second service of a database", /^refuses: .*beside service db/, { db: postgres, copy: postgres }, [db()]],
  ["a database beside one in a profile that is off", /^refuses: .*beside service db/, { copy: postgres }, [db()]],
  [
    "a database beside another project's",
    /^refuses: .*of project other/,
    { db: postgres },
    [],
    { foreignContainers: [foreign()] },
  ],
  [
    "a database that spells out its image's PGDATA",
    /^refuses/,
    { db: { ...postgres, environment: { PGDATA: PG } } },
    [],
    { foreignContainers: [foreign()] },
  ],
  [
    "a database in another part of the volume",
    /^asks/,
    { db: { ...postgres, environment: { PGDATA: `${PG}/two` } } },
    [],
    { foreignContainers: [foreign({ dataFolder: `${PG}/one` })] },
  ],
  [
    "a database that a shell starts",
    /^refuses/,
    { db: postgres, copy: { ...postgres, command: ["sh", "-c", "sleep 1; exec postgres -N 20"] } },
    [db()],
  ],
  [
    "a database on another's folder under another name",
    /^refuses/,
    { db: { ...postgres, ...bind("/link/pg", PG) } },
    [],
    { foreignContainers: [foreign()], places: { "/link/pg": { path: "/srv/pg" }, data: { path: "/srv/pg" } } },
  ],
  [
    "a database beside a stopped one",
    /^goes on/,
    { db: postgres },
    [],
    { foreignContainers: [foreign({ live: false })] },
  ],
  ["a database that takes a removed one's place", /^goes on/, { copy: postgres }, [db()], { removals: { db: "gone" } }],
  [
    "a backup job with the database's image",
    /^asks: backup would write/,
    { db: postgres, backup: { ...postgres, command: ["/backup.sh"] } },
    [db()],
  ],
  [
    "a backup job that only reads",
    /^goes on/,
    { db: postgres, backup: { image: "postgres:17", ...volume("data", PG, { read_only: true }) } },
    [db()],
  ],
  [
    "a service that borrows a database's volumes",
    /^asks: tool would write/,
    { db: postgres, tool: { image: "app", volumes_from: ["db"] } },
    [db()],
  ],
  [
    "a second replica of a database on an anonymous volume",
    /^asks: .*empty database of its own/,
    { db: { image: "postgres:17", ...replicas(2) } },
    [running("db", 1, "new", has(ANONYMOUS, PG))],
    { imageVolumes: [PG] },
  ],
]);

const NEW_VOLUME = { resources: [{ kind: "volume", name: "fresh", action: "create" }] };
/** History in which the definition has run. */
const ran = (definition, more) => {
  const { workload } = declare({ name: "p", services: { db: definition } }, "db");
  const pinned = { hashes: ["old"], imageId: "id", files: {} };
  const revisions = [{ number: 1, outcome: "complete", workload, pinned }];
  return { history: { services: { db: { revisions, current: 1, count: 1, state: "complete", forced: {} } } }, ...more };
};
const folder = (absent) => ({
  places: { "/srv/old": { path: "/srv/old", absent: false }, "/srv/new": { path: "/srv/new", absent } },
});
const inFolder = [
  { web: { image: "app", ...bind("/srv/new", "/app/data") } },
  [running("web", 1, "old", has("/srv/old", "/app/data"))],
];
table("data that would stay behind", [
  ...[
    ["another PGDATA", /^asks: .*at its top.*under pgdata/, { environment: { PGDATA: `${PG}/pgdata` } }],
    ["a PGDATA that says what held before", /^goes on/, { environment: { PGDATA: `${PG}/` } }],
    ["a part of the volume", /^asks: .*under pgdata/, volume("data", PG, { volume: { subpath: "pgdata" } })],
    ["the volume one folder up", /^asks: .*under data/, volume("data", "/var/lib/postgresql")],
    ["a mount and PGDATA that move together", /^goes on/, { environment: { PGDATA: "/pg" }, ...volume("data", "/pg") }],
    [
      "an image with another PGDATA",
      /^asks: .*outside it/,
      {},
      { formerImageFolder: PG, imageDefaults: { dataFolder: "/var/lib/postgresql/18/docker" } },
    ],
  ].map(([title, expected, change, more]) => [
    title,
    expected,
    { db: { ...postgres, ...change } },
    [db("old")],
    ran(postgres, more),
  ]),
  ["a folder under one that does not exist", /^asks: .*\/srv\/old/, ...inFolder, folder(true)],
  [
    "a database that is renamed and gets another PGDATA",
    /^asks: .*pg would now look for it under two/,
    { pg: { ...postgres, environment: { PGDATA: `${PG}/two` } } },
    [db("old")],
    ran(postgres, { removals: { db: "gone" } }),
  ],
  [
    "a database's folder that is mounted by itself from now on",
    /^goes on/,
    { db: { ...postgres, ...bind("/srv/pg/own", PG) } },
    [db("old", has("/srv/pg", PG))],
    ran({ ...postgres, ...bind("/srv/pg", PG), environment: { PGDATA: `${PG}/own` } }),
  ],
  ["a folder under one that exists", /^goes on/, ...inFolder, folder(false)],
  [
    "a database that is renamed along with its volume",
    /^asks: .*volume data. If pg takes its place/,
    { pg: { ...postgres, ...volume("fresh", PG) } },
    [db("old")],
    { removals: { db: "gone" } },
  ],
  [
    "an anonymous volume under a named one",
    /^asks: .*volume a{64}.*docker compose run/,
    { db: postgres },
    [running("db", 1, "old", has(ANONYMOUS, PG))],
    { imageVolumes: [PG] },
  ],
  [
    "a volume under a new one",
    /^asks: .*volume files/,
    { web: { image: "app", ...volume("fresh", "/uploads") } },
    [web(1, "old")],
    NEW_VOLUME,
  ],
  ["a volume under a folder", /^asks/, { web: { image: "app", ...bind("/srv/files", "/uploads") } }, [web(1, "old")]],
  [
    "a volume under one that exists",
    /^goes on/,
    { web: { image: "app", ...volume("other", "/uploads") } },
    [web(1, "old")],
  ],
  ["a database's volume under one that exists", /^asks/, { db: { ...postgres, ...volume("other", PG) } }, [db("old")]],
  ["a database that loses its mount", /^asks: .*without the database/, { db: { image: "postgres:17" } }, [db("old")]],
  [
    "a database whose image keeps the mount",
    /^goes on/,
    { db: { image: "postgres:17" } },
    [db("old")],
    { imageVolumes: [PG] },
  ],
  [
    "an anonymous volume of a renamed service",
    /^asks: .*If database takes its place/,
    { database: { image: "postgres:17" } },
    [running("db", 1, "old", has(ANONYMOUS, PG, { image: "postgres:17" }))],
    { imageVolumes: [PG], removals: { db: "gone" } },
  ],
]);

describe("the order of replacement", () => {
  const startFirst = { deploy: { update_config: { order: "start-first" } } };
  const worker = running("worker", 1, "new", has("files", "/uploads"));
  const beat = { image: "app", command: ["celery", "-A", "app", "beat"] };
  for (const [title, order, note, services, had] of [
    [
      "uploads that one container has",
      "stop-first",
      /order: start-first` overrides/,
      { web: uploads },
      [web(1, "old")],
    ],
    ["uploads that its worker shares", "start-first", /^$/, { web: uploads, worker: uploads }, [web(1, "old"), worker]],
    [
      "uploads that another program shares",
      "stop-first",
      /could corrupt/,
      { web: uploads },
      [web(1, "old"), { ...worker, image: "restic", imageId: "other" }],
    ],
    [
      "a database whose file says start-first",
      "stop-first",
      /No setting/,
      { db: { ...postgres, ...startFirst } },
      [db("old")],
    ],
    ["a scheduler", "stop-first", /its command shows it to be a scheduler/, { web: beat }, [running("web", 1, "old")]],
    [
      "a scheduler whose file insists",
      "start-first",
      /two schedulers/,
      { web: { ...beat, ...startFirst } },
      [running("web", 1, "old")],
    ],
  ]) {
    it(`is ${order} for ${title}`, () => {
      const step = plan(services, had).services.find(({ action }) => action === "update");
      assert.equal(step.order, order);
      assert.match(step.notes.join(), note);
    });
  }
});

describe("a scheduler", () => {
  for (const [name, definition, sign] of [
    ["cron", {}, "name"],
    ["celery-beat", {}, "name"],
    ["jobs", { image: "mcuadros/ofelia:latest" }, "image"],
    ["jobs", { command: ["celery", "-A", "app", "worker", "-B"] }, "command"],
    ["jobs", { command: ["php", "artisan", "schedule:work"] }, "command"],
    ["jobs", { entrypoint: ["/cron.sh"] }, "command"],
    ["jobs", { command: ["sh", "-c", "crond -f"] }, "command"],
    ["worker", { command: ["celery", "-A", "app", "worker"] }, undefined],
    ["jobs", { command: ["/start-celerybeat"] }, "command"],
    ["jobs", { command: ["python", "manage.py", "qcluster"] }, "command"],
    ["jobs", { command: ["rq", "worker", "--with-scheduler"] }, "command"],
    ["schedule", {}, "name"],
    ["cronworker", {}, "name"],
    ["schedule-api", {}, undefined],
    ["heartbeat", {}, undefined],
    ["logs", { image: "elastic/filebeat" }, undefined],
    ["web", { image: "cron/shop" }, undefined],
  ]) {
    it(`${name} ${JSON.stringify(definition)} is told by ${sign ?? "nothing"}`, () => {
      const { workload } = declare({ name: "cron", services: { [name]: { image: "app", ...definition } } }, name);
      assert.equal(schedulerSign(workload), sign);
    });
  }
});

describe("a database's folder", () => {
  for (const [image, target, expected] of [
    ["postgres:18", "/var/lib/postgresql", true],
    ["mine", "/var/lib/mysql", true],
    ["valkey/valkey:8", "/data", true],
    ["my.example:5000/library/redis", "/data", true],
    ["gitea/gitea", "/data", false],
    ["postgres", "/backups", false],
  ])
    it(`${target} of ${image}: ${expected}`, () => assert.equal(holdsDatabase({ image }, target), expected));
});

it("a bind mount that Docker Desktop has respelled has the source of its revision", () => {
  const model = { name: "p", secrets: { key: { name: "p_key", file: "/srv/key" } } };
  const { workload } = declare({ ...model, services: { web: { image: "app", secrets: [{ source: "key" }] } } }, "web");
  const record = { revisions: [{ workload, pinned: { hashes: ["new"], imageId: "id", files: {} } }] };
  const source = "/run/desktop/mnt/host/wsl/docker-desktop-bind-mounts/Ubuntu/3f2a";
  assert.equal(mountsOf(running("web", 1, "new", has(source, "/run/secrets/key")), record)[0].source, "/srv/key");
});

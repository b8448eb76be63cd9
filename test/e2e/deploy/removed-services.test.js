import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { describe, it } from "node:test";
import { send } from "../../support/load.js";
import { app, BROKEN, freePort, idle, job, project, V2 } from "../../support/project.js";
import { until } from "../../support/run.js";

describe("a service that is not in the files", { concurrency: 3 }, () => {
  it("is removed only if it is gone from the files that it came from", async (t) => {
    const a = (more) => ({ services: { web: idle(), ...more }, volumes: { data: null } });
    const p = project(t, a({ old: idle({ volumes: ["data:/data"] }), extra: idle({ profiles: ["extra"] }) }));
    p.write("b.yaml", { services: { side: idle() } });
    p.write(`elsewhere/${p.name}/compose.yaml`, { services: { other: idle() } });
    await p.ok("deploy -f compose.yaml -f b.yaml --profile extra");
    await p.ok("deploy", {}, { cwd: `${p.dir}/elsewhere/${p.name}` });
    assert.equal((await p.running()).length, 5);

    p.write("compose.yaml", a({ extra: idle({ profiles: ["extra"] }) }));

    await t.test("one from other files is left running", async () => {
      const partial = await p.ok("deploy -f compose.yaml");
      assert.match(partial.stdout, /side was deployed from other files.*left running/);
    });

    await t.test("one from these files is removed last, and its volume is kept", async () => {
      const events = p.watch();
      await p.ok("deploy -f compose.yaml -f b.yaml", V2);
      assert.equal((await events()).at(-1), "die old v1");
      assert.deepEqual(await p.names(), ["extra-1", "other-1", "side-1", "web-1"]);
      await p.docker("volume", "inspect", `${p.name}_data`);
    });

    await t.test("--remove-orphans removes those from other files too", async () => {
      await p.ok("deploy --remove-orphans", V2);
      assert.deepEqual(await p.names(), ["extra-1", "web-1"]);
    });
  });

  it("is removed although Compose started it through a link to the folder", async (t) => {
    const p = project(t, { name: "${PROJECT}", services: { web: idle(), old: idle() } });
    const PWD = `${p.dir}-link`;
    symlinkSync(p.dir, PWD);
    await p.compose("up -d", { PWD });
    p.write("compose.yaml", { name: "${PROJECT}", services: { web: idle() } });
    await p.ok("deploy", { PWD });
    assert.deepEqual(await p.names(), ["web-1"]);
  });
});

describe("a renamed service", { concurrency: 3 }, () => {
  it("takes over the volume, container name and address of the old one, and never runs beside it", async (t) => {
    const named = (name) => ({
      services: {
        [name]: idle({
          volumes: ["data:/data"],
          container_name: "${PROJECT}-sql",
          networks: { default: { ipv4_address: "10.213.78.9" } },
        }),
      },
      volumes: { data: null },
      networks: { default: { ipam: { config: [{ subnet: "10.213.78.0/24" }] } } },
    });
    const p = project(t, named("db"));
    await p.ok("deploy");
    p.write("compose.yaml", named("postgres"));
    await p.exits(1, "deploy", BROKEN);
    assert.deepEqual(
      (await p.running()).map(({ Name }) => Name),
      [`/${p.name}-sql`],
    );
    const events = p.watch();
    await p.ok("deploy", V2);
    await p.ok("rollout undo");
    assert.deepEqual(await events(), ["die db v1", "start postgres v2", "die postgres v2", "start db v1"]);
    assert.deepEqual(await p.names(), ["sql"]);
  });

  it("is refused while the old one would keep its volume, and stops that first with --remove-orphans", async (t) => {
    const named = (name) => ({ services: { [name]: idle({ volumes: ["data:/data"] }) }, volumes: { data: null } });
    const p = project(t, named("db"), { files: { "other.yaml": named("postgres") } });
    await p.ok("deploy");
    assert.match((await p.exits(2, "deploy -f other.yaml")).stderr, /postgres would write to .*data while service db/);
    const events = p.watch();
    await p.ok("deploy -f other.yaml --remove-orphans");
    assert.deepEqual(await events(), ["die db v1", "start postgres v1"]);
  });

  it("with no health check must stay up before the old one is removed", async (t) => {
    const p = project(t, { services: { api: idle() } });
    await p.ok("deploy");
    p.write("compose.yaml", {
      services: { backend: job("sleep 1; exit 1", { deploy: { update_config: { monitor: "1m" } } }) },
    });
    await p.exits(1, "deploy");
    assert.equal((await p.running("api")).length, 1);
  });

  it("gets the port of the old one, and gives it back if it is broken", async (t) => {
    const port = await freePort();
    const named = (name) => ({ services: { [name]: app({ ports: [`127.0.0.1:${port}:8080`] }) } });
    const p = project(t, named("old"));
    await p.ok("deploy");
    p.write("compose.yaml", named("new"));
    await p.exits(1, "deploy", BROKEN);
    await until(async () => (await send(port)).body === "v1");
    assert.match((await p.ok("deploy", V2)).stdout, /passes from \S+old-1/);
    assert.deepEqual([await p.names(), (await send(port)).body], [["new-1"], "v2"]);
  });
});

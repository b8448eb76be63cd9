import assert from "node:assert/strict";
import { renameSync } from "node:fs";
import { describe, it } from "node:test";
import { send } from "../../support/load.js";
import { CADDY, freePort, idle, NGINX, project, ROOT } from "../../support/project.js";
import { expectStatus, run, until } from "../../support/run.js";

/** As git does: the path gets another file, and a container keeps the one that it had. */
function replace(p, path, text) {
  p.write("next", text);
  renameSync(`${p.dir}/next`, `${p.dir}/${path}`);
}

describe("a mounted file that changes", { concurrency: 2 }, () => {
  it("rolls its service, be it a config, a secret or a bind mount", async (t) => {
    const p = project(
      t,
      {
        services: { web: idle({ configs: ["site"], secrets: ["key"], volumes: ["./app.ini:/app.ini:ro"] }) },
        configs: { site: { file: "site" } },
        secrets: { key: { file: "key" } },
      },
      { files: { site: "a", key: "b", "app.ini": "c" } },
    );
    await p.compose("up -d");
    assert.match((await p.ok("deploy")).stdout, /web: skip/);
    for (const [change, cause, texts] of [
      [() => p.write("site", "A"), /config site changed/, "Abc"],
      [() => replace(p, "key", "B"), /secret key changed/, "ABc"],
      [() => replace(p, "app.ini", "C"), /app\.ini changed/, "ABC"],
    ]) {
      const [before] = await p.ids();
      change();
      assert.match((await p.ok("deploy")).stdout, cause);
      assert.notEqual((await p.ids())[0], before);
      assert.equal(await p.sh("web", "cat /site /run/secrets/key /app.ini"), texts);
    }
    replace(p, "app.ini", "C");
    assert.match((await p.ok("deploy")).stdout, /web: skip/);
  });

  it("does not roll a service that writes to the file itself, or that mounts its folder", async (t) => {
    const web = idle({ volumes: ["./state.json:/state.json", "./public:/public:ro"] });
    const p = project(t, { services: { web } }, { files: { "state.json": "1", "public/index": "1" } });
    await p.ok("deploy");
    await p.sh("web", "echo 2 > /state.json");
    replace(p, "public/index", "2");
    assert.match((await p.ok("deploy")).stdout, /web: skip/);
  });

  it("rolls its service or not by the kind of file", async (t) => {
    const web = idle({
      command: ["sh", "-c", "hostname > /state.yaml; touch /tmp/ok; trap 'exit 0' TERM; sleep 100000 & wait"],
      healthcheck: { test: ["CMD", "test", "-e", "/tmp/ok"], interval: "300ms" },
      volumes: [
        "./state.yaml:/state.yaml",
        "./app.toml:/app.toml",
        "./settings.py:/settings.py",
        "./init.sql:/docker-entrypoint-initdb.d/init.sql:ro",
      ],
    });
    const files = { "state.yaml": "", "app.toml": "1", "settings.py": "1", "init.sql": "1" };
    const p = project(t, { services: { web } }, { files });
    await p.ok("deploy");

    await t.test("rolls for source and settings, but not for the service's own writes as it starts", async () => {
      for (const file of ["app.toml", "settings.py"]) {
        p.write(file, "2");
        assert.match((await p.ok("deploy")).stdout, new RegExp(`\\(the file \\S+${file} changed\\)`));
      }
    });

    await t.test("does not roll for a database init script", async () => {
      p.write("init.sql", "2");
      assert.match((await p.ok("deploy")).stdout, /web: skip/);
    });
  });

  const nginx = (text) => `events {}\nhttp { server { listen 80; location / { return 200 ${text}; } } }\n`;
  const caddy = (text) => `:80 {\n\trespond ${text}\n}\n`;
  const write = (p, path, text) => p.write(path, text);
  for (const [title, image, volume, path, configuration, change] of [
    ["nginx, edited", NGINX, "./conf/site:/etc/nginx/nginx.conf:ro", "conf/site", nginx, write],
    ["nginx, replaced in its folder", NGINX, "./conf:/etc/nginx:ro", "conf/nginx.conf", nginx, replace],
    ["Caddy, replaced", CADDY, "./Caddyfile:/etc/caddy/Caddyfile", "Caddyfile", caddy, replace],
  ]) {
    it(`is checked, and reloaded with the port open: ${title}`, async (t) => {
      if (image === CADDY) expectStatus(await run(`${ROOT}/lab/images`, ["caddy"]), 0);
      const port = await freePort();
      const proxy = {
        image,
        ports: [`127.0.0.1:${port}:80`],
        volumes: [volume],
        deploy: { update_config: { monitor: "1s" } },
      };
      const p = project(t, { services: { proxy } }, { files: { [path]: configuration("one") } });
      await p.ok("deploy");
      const before = await p.ids();
      await until(async () => (await send(port)).body === "one");
      // A reload closes idle connections, which a client that never retries would count as failures.
      const answers = [];
      let asking = true;
      t.after(() => {
        asking = false;
      });
      const client = until(async () => answers.push(await send(port)) && !asking);

      change(p, path, "} nonsense");
      assert.match((await p.exits(2, "deploy")).stderr, /rejects the new configuration/);
      change(p, path, configuration("two"));
      assert.match((await p.ok("deploy")).stdout, /proxy: reload/);
      await until(() => answers.at(-1).body === "two");
      asking = false;
      await client;
      // Caddy itself resets the connections that are being opened as it reloads, which here is hardly ever more than one.
      const errors = answers.flatMap(({ error }) => error ?? []);
      const excused = image === CADDY ? errors.slice(0, 2).filter((error) => error === "ECONNRESET") : [];
      assert.deepEqual([errors, await p.ids()], [excused, before]);
      assert.match((await p.ok("deploy")).stdout, /proxy: skip/);
    });
  }

  it("is checked before it replaces an nginx that holds on to the old file", async (t) => {
    const proxy = {
      image: NGINX,
      volumes: ["./site:/etc/nginx/nginx.conf:ro"],
      deploy: { update_config: { monitor: "1s" } },
    };
    const p = project(t, { services: { proxy } }, { files: { site: nginx("one") } });
    await p.ok("deploy");
    replace(p, "site", "} nonsense");
    await p.exits(2, "deploy");
    replace(p, "site", nginx("two"));
    assert.match((await p.ok("deploy")).stdout, /Mount its folder instead/);
    assert.equal(await p.sh("proxy", "wget -qO- 127.0.0.1"), "two");
  });
});

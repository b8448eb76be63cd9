import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { APP, idle, job, project, V2 } from "../../support/project.js";

describe("a deploy", { concurrency: 3 }, () => {
  it("compares an env_file's content, on containers that Compose started", async (t) => {
    const p = project(t, { services: { web: idle({ env_file: "app.env" }) } }, { files: { "app.env": "A=1\n" } });
    await p.compose("up -d");

    await t.test("takes them over without a restart", async () => {
      const before = await p.ids();
      await p.ok("deploy");
      await p.ok("deploy");
      assert.deepEqual(await p.ids(), before);
    });

    await t.test("replaces them when the file's content changes", async () => {
      p.write("app.env", "A=2\n");
      assert.match((await p.ok("deploy")).stdout, /environment \(A\) changed/);
      assert.equal(await p.sh("web", "echo $A"), "2");
    });

    await t.test("leaves them so that Compose can scale them", async () => {
      await p.compose("up -d --scale web=2");
      assert.deepEqual(await p.names(), ["web-1", "web-2"]);
    });
  });

  it("compares inline configs and secrets from the environment", async (t) => {
    const p = project(t, {
      services: {
        web: idle({ configs: ["site"], secrets: ["token"] }),
        show: job("cat /run/secrets/token", { restart: "no", secrets: ["token"] }),
      },
      configs: { site: { content: "${SITE:-one}" } },
      secrets: { token: { environment: "TOKEN" } },
    });
    p.write(".env", 'TOKEN="first $$ecret\\nline two"\n');
    await p.compose("up -d");

    await t.test("skips the service while they are unchanged", async () => {
      assert.match((await p.ok("deploy web")).stdout, /Nothing to do/);
    });

    await t.test("replaces it for a changed config", async () => {
      assert.match((await p.ok("deploy web", { SITE: "two" })).stdout, /config site changed/);
      assert.equal(await p.sh("web", "cat /site; echo; cat /run/secrets/token"), "two\nfirst $ecret\nline two");
    });

    await t.test("replaces it for a changed secret, and does not print the value", async () => {
      const { output } = await p.ok("deploy", { SITE: "two", TOKEN: "second-secret" });
      assert.match(output, /secret token changed.*show \| <hidden>/s);
      assert.doesNotMatch(output, /second-secret/);
      assert.equal(await p.sh("web", "cat /run/secrets/token"), "second-secret");
    });
  });

  it("compares images after a build", async (t) => {
    const built = (rest) => idle({ image: undefined, build: ".", ...rest });
    const services = {
      web: built(),
      db: built({ volumes: ["data:/data"] }),
      pulled: idle({ image: "${PROJECT}:latest" }),
    };
    const p = project(
      t,
      { services, volumes: { data: null } },
      { files: { Dockerfile: `FROM ${APP}\nENV BUILT=1\n` } },
    );
    await p.image("latest", "ENV A=1");
    await p.ok("deploy");

    await t.test("replaces a rebuilt service and one whose tag has moved, but not an unchanged database", async () => {
      const [db, pulled, web] = await p.ids();
      await p.image("latest", "ENV A=2");
      const { stdout } = await p.ok("deploy --build");
      assert.match(stdout, /another image is behind/);
      const after = await p.ids();
      assert.deepEqual([after[0] === db, after[1] === pulled, after[2] === web], [true, false, false]);
    });

    await t.test("touches no container when the build fails", async () => {
      const before = await p.ids();
      p.write("Dockerfile", `FROM ${APP}\nCOPY absent /\n`);
      await p.exits(2, "deploy --build", V2);
      assert.deepEqual(await p.ids(), before);
    });
  });
});

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { after, before, describe, it } from "node:test";
import { NO_LAB, ownEngine } from "../../support/engine.js";
import { between, meteredLink } from "../../support/laptop.js";
import { idle, NGINX, project } from "../../support/project.js";
import { docker } from "../../support/run.js";

const MB = 1_000_000;
const STORES = ["containerd", "classic"];

describe("deploy --send", { skip: NO_LAB }, () => {
  const [laptops, servers] = [{}, {}];
  // All four have the base image. As after a pull, the containerd store has it compressed, and the classic does not.
  before(async () => {
    for (const engines of [laptops, servers])
      for (const store of STORES) engines[store] = await ownEngine("forky", [NGINX], store);
  });
  after(() => Promise.all([laptops, servers].flatMap(Object.values).map((engine) => engine.down())));

  async function site(t, laptop, server, size) {
    const link = await meteredLink(t, server);
    const web = idle({ build: ".", image: undefined });
    const p = project(t, { services: { web } }, { env: between(laptop, server) });
    p.write("Dockerfile", `FROM ${NGINX}\nCOPY large /large\nCOPY release /release\nHEALTHCHECK CMD true\nEXPOSE 80\n`);
    const fill = () => writeFileSync(`${p.dir}/large`, randomBytes(size));
    fill();
    const send = (release) => {
      p.write("release", release);
      return link.measure(() => p.ok("deploy --build --send", link.env));
    };
    return { p, link, fill, send, release: () => p.sh("web", "cat /release") };
  }

  for (const [from, to] of STORES.flatMap((from) => STORES.map((to) => [from, to]))) {
    const size = from === "classic" && to === "containerd" ? 100 * MB : 2 * MB;
    it(`sends only the missing layers of ${size / MB} MB from the ${from} store to the ${to} store`, async (t) => {
      const { p, send, release } = await site(t, laptops[from], servers[to], size);
      const first = await send("one");
      assert.match(first.stdout, /Sent image \S+-web: 2 of 3 layers/);
      assert.ok(first.bytes > size && first.bytes < size * 1.01 + MB, `${first.bytes} bytes went, with no base`);

      const second = await send("two");
      assert.ok(second.bytes < MB, `${second.bytes} bytes went for one line`);
      assert.equal(await release(), "two");
      // An image that names layers which the store has in another form runs, but has lost its settings.
      const format = "--format={{len .RootFS.Layers}} {{.Config.Healthcheck.Test}}";
      assert.equal(await p.docker("image", "inspect", format, `${p.name}-web`), "3 [CMD-SHELL true]");

      const ids = await p.ids();
      assert.doesNotMatch((await send("two")).stdout, /sending/);
      assert.deepEqual(await p.ids(), ids);
      assert.equal(await p.docker("images", "-q", "--filter=dangling=true"), "");
    });
  }

  for (const store of STORES) {
    it(`changes nothing on the ${store} store when it is killed in a transfer, and outlasts a cut one`, async (t) => {
      const { p, link, fill, send, release } = await site(t, laptops.containerd, servers[store], 4 * MB);
      await send("one");
      const images = () => p.docker("images", "--format={{.Repository}}:{{.Tag}} {{.ID}}");
      const state = async () => [await p.ids(), (await images()).split("\n").sort()];
      const was = await state();
      fill();
      p.write("release", "two");
      const command = p.start("deploy --build --send", { ...link.env, TMPDIR: `${p.dir}/..` });
      link.after(MB, () => command.signal("SIGKILL"));
      assert.equal((await command.done).status, "SIGKILL");
      assert.deepEqual(await state(), was);

      link.after(MB);
      assert.ok((await send("two")).bytes > 5 * MB, "the first attempt was cut");
      assert.equal(await release(), "two");
      await p.ok("rollout undo");
      assert.equal(await release(), "one");
      assert.doesNotMatch((await send("two")).stdout, /sending/, "history still holds that image");
      assert.equal(await release(), "two");
    });
  }

  it("names --send for an image that only the local engine has, and sends it with no build", async (t) => {
    const [laptop, server] = [laptops.containerd, servers.classic];
    const web = idle({ image: "${PROJECT}:1", pull_policy: "never" });
    const p = project(t, { services: { web } }, { env: between(laptop, server) });
    assert.doesNotMatch((await p.exits(2, "deploy")).stderr, /--send/);
    await docker("-H", laptop.env.DOCKER_HOST, "tag", NGINX, `${p.name}:1`);
    assert.match((await p.exits(2, "deploy")).stderr, /is not on the engine.*\n.*Add --send/);
    assert.match((await p.ok("deploy --send --dry-run")).stdout, /send image \S+:1: only the local engine has it/);
    assert.equal(await p.docker("images", "-q", p.name), "");
    await p.ok("deploy --send");
    assert.match((await p.ok("deploy --send")).stdout, /Nothing to do/);
    const { stderr } = await p.exits(2, "deploy --send", { ORCHESTRATE_BUILD_HOST: `unix://${p.dir}/none.sock` });
    assert.match(stderr, /Cannot reach the Docker engine at \S+none.sock.*\n.*ORCHESTRATE_BUILD_HOST/);
  });
});

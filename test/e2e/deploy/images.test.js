import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { builtImageTests } from "../../support/built.js";
import { idle, project } from "../../support/project.js";

describe("a project that builds its image", { concurrency: 2 }, () => builtImageTests());

it("a dry run names a missing image that is never pulled, and the deploy is refused", async (t) => {
  const p = project(t, { services: { web: idle({ image: "${PROJECT}:absent", pull_policy: "never" }) } });
  assert.match((await p.ok("deploy --dry-run")).stdout, new RegExp(`${p.name}:absent`));
  assert.match((await p.exits(2, "deploy")).stderr, /not on the engine/);
});

it("a service gets its platform's variant of an image that has several", async (t) => {
  const p = project(t, undefined, {
    files: { Dockerfile: 'FROM scratch\nCOPY . /\nCMD ["/bin/busybox", "sleep", "1000"]\n' },
  });
  if (!(await p.docker("info", "--format={{.DriverStatus}}")).includes("containerd"))
    return t.skip("the classic store holds one variant");
  const source = await p.docker("create", `--name=${p.name}-source`, idle().image);
  p.write("bin/.keep", "");
  await p.docker("cp", "-L", `${source}:/bin/busybox`, "bin/busybox");
  // Both variants hold this machine's program, so the foreign one runs with no emulator.
  await p.docker("build", "--platform=linux/amd64,linux/arm64", `--tag=${p.name}:both`, ".");
  const architecture = process.arch === "arm64" ? "amd64" : "arm64";
  const web = { image: `${p.name}:both`, platform: `linux/${architecture}`, stop_grace_period: "0s" };
  p.write("compose.yaml", { services: { web: { ...web, healthcheck: { test: ["CMD", "/bin/busybox", "true"] } } } });
  for (const command of ["deploy", "rollout restart web"]) {
    await p.ok(command);
    assert.equal((await p.running())[0].ImageManifestDescriptor.platform.architecture, architecture);
  }
  assert.match((await p.ok("deploy")).stdout, /web: skip/);
});

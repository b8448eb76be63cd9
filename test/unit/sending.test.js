import assert from "node:assert/strict";
import { Writable } from "node:stream";
import { describe, it } from "node:test";
import { localCli } from "#docker";
import { closestBase, sameContent } from "#targets/host/sending/image-content";
import { sendCause } from "#targets/host/sending/image-tasks";
import { formatBytes } from "#util";
import { Reporter } from "#views/reporter";

const image = (layers, more) => ({ Id: layers, Architecture: "amd64", RootFS: { Layers: [...layers] }, ...more });

describe("images of two engines", () => {
  for (const [title, a, b, expected] of [
    ["another ID", { Id: "1" }, { Id: "2" }, true],
    ["empty settings that are left out", { Config: { User: "", Cmd: null, Labels: {} } }, { Config: {} }, true],
    ["another layer", {}, { RootFS: { Layers: ["a", "x"] } }, false],
    ["another variable", { Config: { Env: ["A=1"] } }, { Config: { Env: ["A=2"] } }, false],
    ["another volume", { Config: { Volumes: { "/data": {} } } }, {}, false],
    ["another architecture", {}, { Architecture: "arm64" }, false],
  ])
    it(`${expected ? "are the same" : "differ"} with ${title}`, () =>
      assert.equal(sameContent(image("ab", a), image("ab", b)), expected));

  for (const [others, expected] of [
    [[], undefined],
    [["xbc"], undefined],
    [["a", "abx", "axc"], 2],
    [["abcd"], 3],
  ])
    it(`abc shares ${expected ?? "no"} layers with [${others}]`, () =>
      assert.equal(
        closestBase(
          image("abc"),
          others.map((layers) => image(layers)),
        )?.shared,
        expected,
      ));

  const classicPull = { RepoDigests: ["postgres@sha256:1"] };
  const containerdPull = { ...classicPull, Manifests: [{ Available: true }, { Available: false }] };
  const containerdBuild = { ...classicPull, Manifests: [{ Available: true }, { Available: true }] };
  for (const [title, copies, expected] of [
    ["one that only the server has", { server: image("a") }, false],
    ["a pulled one that the server lacks", { local: image("a", classicPull) }, true],
    ["an unchanged one", { local: image("a"), server: image("a"), ours: true }, false],
    ["one that was built by hand", { local: image("a", containerdBuild), server: image("b", containerdBuild) }, true],
    ["a pulled one, over the server's", { local: image("a", containerdPull), server: image("b") }, false],
    ["one over what the server pulled", { local: image("a"), server: image("b", classicPull) }, false],
    ["the project's own, over a pulled one", { local: image("a"), server: image("b", classicPull), ours: true }, true],
  ])
    it(`${expected ? "sends" : "does not send"} ${title}`, () => assert.equal(Boolean(sendCause(copies)), expected));
});

describe("the local engine", () => {
  const env = { DOCKER_HOST: "ssh://server", DOCKER_CONTEXT: "server", DOCKER_TLS_VERIFY: "1", HOME: "/home" };
  const flags = ["--context", "server", "--config", "/config", "--tlsverify"];
  for (const [chosen, expected] of [
    [undefined, {}],
    ["ssh://builder", { DOCKER_HOST: "ssh://builder" }],
    ["builder", { DOCKER_CONTEXT: "builder" }],
  ])
    it(`is ${chosen ?? "Docker's default"}, whatever chose the server`, () =>
      assert.deepEqual(localCli({ flags, env: { ...env, ORCHESTRATE_BUILD_HOST: chosen } }), {
        flags: ["--config", "/config"],
        env: { HOME: "/home", ORCHESTRATE_BUILD_HOST: chosen, ...expected },
      }));
});

describe("a build's output", () => {
  for (const [isTTY, failed, shown] of [
    [true, false, false],
    [true, true, true],
    [false, false, true],
  ])
    it(`is ${shown ? "shown" : "left out"} ${isTTY ? "on a terminal" : "in a log"} if it ${failed ? "fails" : "works"}`, async () => {
      let text = "";
      const write = (chunk, _, done) => {
        text += chunk;
        done();
      };
      const stdout = Object.assign(new Writable({ write }), { isTTY });
      const { emit } = await Reporter.open({ stdout, stderr: stdout, env: {} }, false);
      emit({ type: "progress", text: "building web" });
      emit({ type: "output", text: "RUN make", folded: true });
      emit({ type: "finished", failed });
      assert.match(text, /building web/);
      assert.equal(text.split("RUN make").length - 1, Number(shown));
    });
});

it("shows sizes as Docker does", () =>
  assert.deepEqual([0, 999, 1290, 100_400_000].map(formatBytes), ["0 B", "999 B", "1.29 kB", "100 MB"]));

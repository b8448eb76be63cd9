import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { send } from "../../support/load.js";
import { freePort, HAPROXY, project, ROOT } from "../../support/project.js";

/** A terminal shows progress in place, and no two runs take the same time. */
const withoutTimes = (text) => text.replace(/^\d{4}-\S+Z .*\n/gm, "").replace(/, [\d.]+s\)/g, ")");

it("the README's walk-through prints what the README shows", async (t) => {
  const [p, port] = [project(t, undefined, { env: { ORCHESTRATE_GATEWAY_IMAGE: HAPROXY } }), await freePort()];
  const readme = readFileSync(`${ROOT}/README.md`, "utf8")
    .replaceAll("shop", p.name)
    .replace('"8080:', `"127.0.0.1:${port}:`);
  const block = (language) => new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s").exec(readme)[1];
  p.write("compose.yaml", block("yaml"));
  for (const tag of [1, 2]) await p.image(tag, `ENV VERSION=v${tag}`);

  const answers = [];
  for (const step of block("console").split(/^\$ /m).slice(1)) {
    const [, TAG, command, shown] = /^(?:TAG=(\S+) )?docker orchestrate (.*?)(?: +#.*)?\n([\s\S]*)/.exec(step);
    const { stdout } = await p.ok(command, { TAG });
    if (shown !== "…\n") assert.equal(withoutTimes(stdout), withoutTimes(shown));
    if (!command.startsWith("expose")) answers.push((await send(port)).body);
  }
  assert.deepEqual(answers, ["v1", "v2", "v1"]);
});

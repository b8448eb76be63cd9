import assert from "node:assert/strict";
import { it } from "node:test";
import { splitInvocation } from "../../src/cli/plugin/invocation.ts";
import { buildProgram } from "../../src/cli/program.ts";

const withChildren = (command) => [command, ...command.commands.flatMap(withChildren)];

it("every --help has an example", () => {
  const commands = withChildren(buildProgram(splitInvocation([])));
  assert.ok(commands.length > 20);
  for (const command of commands) {
    let help = "";
    command
      .configureOutput({
        writeOut: (text) => {
          help += text;
        },
      })
      .outputHelp();
    assert.match(help, /Example:\n {2}docker[ -]orchestrate \w/, command.name());
  }
});

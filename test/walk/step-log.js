// What a walk did, in enough detail to find a fault's cause without walking again.

const SHOWN_STEPS = 15;
const SHOWN_LINES = 30;

const indent = (text) => text.replace(/^/gm, "      ");

/** A JSON document is long and says what the text beside it says, so it is shown only if it may be the fault. */
function outputOf({ command, output, stderr }, last) {
  const lines = (command.includes("json") && !last ? stderr : output).trim().split("\n");
  return last || lines.length <= SHOWN_LINES ? lines.join("\n") : ["…", ...lines.slice(-SHOWN_LINES)].join("\n");
}

function describeContainer({ id, name, version, state, health, restart, networks, volumes }) {
  const mounts = volumes.map((volume) => `${volume.name.slice(0, 20)}:${volume.path}`);
  return `${id.slice(0, 12)} ${name} [${version}] ${state} ${health ?? "-"} restart=${restart} networks=${networks} ${mounts}`;
}

export class StepLog {
  steps = [];

  begin(name) {
    this.steps.push({ name, commands: [] });
  }

  command(command, result) {
    this.steps.at(-1).commands.push({ command, ...result });
  }

  end(containers) {
    this.steps.at(-1).containers = containers.map(describeContainer).join("\n") || "no containers";
  }

  toString() {
    const latest = this.steps.at(-1).commands.at(-1);
    const texts = this.steps.map(({ name, commands, containers }, number) =>
      [
        `Step ${number}: ${name}`,
        ...commands.flatMap((entry) => [
          `  $ ${entry.command} -> ${entry.status}`,
          indent(outputOf(entry, entry === latest)),
        ]),
        "  Then:",
        indent(containers ?? "unknown"),
      ]
        .filter((text) => text.trim())
        .join("\n"),
    );
    const earlier = this.steps.slice(0, -SHOWN_STEPS).map(({ name }, number) => `Step ${number}: ${name}`);
    return [...earlier, ...texts.slice(-SHOWN_STEPS)].join("\n");
  }
}

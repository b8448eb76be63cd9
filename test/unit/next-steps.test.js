import assert from "node:assert/strict";
import { it } from "node:test";
import { nextSteps } from "../../src/converge/next-steps.ts";
import { Concealer } from "../../src/secrets/concealer.ts";

for (const { command, typed, flags = {}, docker = [], state = "failed", next } of [
  { command: "deploy", typed: ["deploy", "--build", "web"], next: "docker orchestrate deploy --build web" },
  { command: "scale", typed: ["scale", "web=3"], state: "interrupted", next: "docker orchestrate scale web=3" },
  { command: "create", typed: ["create", "-f", "my app.yaml"], next: "docker orchestrate apply -f 'my app.yaml'" },
  {
    command: "deploy",
    typed: ["deploy", "-m", "it's token=abc $HOME"],
    flags: { message: "it's token=abc $HOME" },
    next: String.raw`docker orchestrate deploy -m 'it'\''s token=<hidden> $HOME'`,
  },
  {
    command: "rollout resume",
    typed: ["rollout", "resume", "-p", "shop"],
    flags: { projectName: "shop" },
    next: "docker orchestrate deploy web -p shop",
  },
  {
    command: "deploy",
    typed: ["deploy", "-f", "prod.yaml", "--pause-after", "1"],
    flags: { file: ["prod.yaml"] },
    docker: ["--context", "live"],
    state: "paused",
    next: "docker --context live orchestrate rollout resume web -f prod.yaml",
  },
]) {
  it(`after ${typed.join(" ")} ends ${state}, the next step is ${next}`, () => {
    const context = { typed, self: { command }, cli: { flags: docker }, concealer: new Concealer() };
    const steps = nextSteps({ flags, context }, { service: "web", state, failures: [] }, undefined, []);
    assert.deepEqual(
      steps.map((step) => step.split("  # ")[0]),
      [next],
    );
  });
}

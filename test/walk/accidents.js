import assert from "node:assert/strict";
import { runningOf, versionsOf } from "./model.js";
import { goodDeploy, OUR_STEPS, settle } from "./our-steps.js";
import { USER_STEPS } from "./user-steps.js";

/** Our commands that take the lock and may start containers. */
const CHANGING = /^(deploy|scale|rollout (undo|resume|restart))/;

class Killed extends Error {}

const ENGINE_RESTART = {
  name: "an engine restart",
  weight: 1,
  starts: true,
  async run({ engine, log }) {
    await engine.stop();
    await engine.up();
    log.command("(the engine restarts)", { status: 0, output: "" });
  },
};

/** Runs one of our steps, with `launch` in place of the plain start of its first command that changes the project. */
async function withFault(walk, run, launch) {
  walk.intercept = (command) => {
    if (!CHANGING.test(command)) return undefined;
    walk.intercept = undefined;
    return launch(command);
  };
  try {
    await run(walk);
  } finally {
    walk.intercept = undefined;
  }
}

const pickStep = ({ random }, steps, trait) =>
  random.weighted(
    steps.filter((step) => step[trait]),
    ({ weight }) => weight,
  );

/** Kills the step's command at its `count`th call, and then often starts whatever that left. */
async function kill(walk, step, count, counted) {
  try {
    await withFault(walk, step.run, async (command) => {
      const result = await walk.faultProxy.kill(count, command, { counted });
      if (!result.call) return result;
      walk.record(`${command} (${step.name}, killed at ${result.call.slice(0, 120)})`, result);
      throw new Killed();
    });
  } catch (error) {
    if (!(error instanceof Killed)) throw error;
    await walk.checkData();
    if (walk.random.chance(0.7)) await pickStep(walk, [...USER_STEPS, ENGINE_RESTART], "starts").run(walk);
  }
}

/** Few of a deploy's calls fall between one writer and the next, so a kill at just any call seldom meets them. */
const isHandover = (call) => /^POST \S*\/containers\/[^/]+\/(start|stop|update|rename)/.test(call);

/** With no events to tell of it, the first new replica of web dies as the second one starts. */
async function crashUnseen(walk) {
  const { site, model, observer, faultProxy } = walk;
  await settle(walk);
  const old = versionsOf(model.settled, "web");
  site.newVersion("web");
  if (old.length < 2) return goodDeploy(walk);
  const started = [];
  let crash;
  const watch = (call, command) => {
    const [, id] = /^POST \S*\/containers\/([^/]+)\/start/.exec(call) ?? [];
    if (!id || started.push(id) !== 2) return;
    // The command is held, so that the rollout cannot end before the crash.
    command.signal("SIGSTOP");
    crash = observer.kill(started[0]).finally(() => command.signal("SIGCONT"));
  };
  model.disturb();
  const deploy = () => walk.ours("deploy", [1]);
  await withFault(walk, deploy, (command) => faultProxy.cutEvents(1, command, watch));
  await crash;
  const serving = runningOf(await walk.look(), "web").filter(({ version }) => version === old[0]);
  assert.ok(serving.length > 0, "Unseen crash: no old replica of web serves.");
}

export const ACCIDENTS = [
  {
    name: "kill -9",
    weight: 9,
    run(walk) {
      const step = pickStep(walk, OUR_STEPS, "calls");
      return kill(walk, step, walk.random.between(1, step.calls));
    },
  },
  {
    name: "kill -9 as a volume passes to another container",
    weight: 6,
    run: (walk) => kill(walk, pickStep(walk, OUR_STEPS, "movesData"), walk.random.between(1, 4), isHandover),
  },
  {
    name: "a cut event stream",
    weight: 2,
    run(walk) {
      const step = pickStep(walk, OUR_STEPS, "calls");
      const count = walk.random.between(1, step.calls);
      return withFault(walk, step.run, (command) => walk.faultProxy.cutEvents(count, command));
    },
  },
  { name: "a cut event stream and a crash", weight: 1, run: crashUnseen },
  ENGINE_RESTART,
];

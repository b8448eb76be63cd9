// What a user does with Docker and Compose between our commands.
import { until } from "../support/run.js";
import { runningOf } from "./model.js";

/** Compose may fail on a missing container or on one that we have fenced, but not on what a good deploy left. */
function compose(walk, command) {
  const { model, site } = walk;
  const whole = model.settled && site.services.every((service) => runningOf(model.settled, service).length > 0);
  return walk.docker(`compose ${command}`, whole ? [0] : [0, 1]);
}

async function composeCreates(walk, command) {
  const before = await walk.look();
  await compose(walk, command);
  const after = await until(async () => {
    const containers = await walk.look();
    return !containers.some(({ service }) => service === "job") && containers;
  }, "the job's container to go");
  if (after.every(({ id }) => before.some((old) => old.id === id))) return;
  walk.model.disturb();
  walk.model.madeByCompose = true;
}

async function remove(walk, commandFor) {
  const before = await walk.look();
  const command = commandFor(before);
  if (!command) return;
  await walk.docker(command, [0]);
  const after = await walk.look();
  if (after.length < before.length) walk.model.disturb();
  walk.ledger.removedByUser(before, after);
}

/** `starts` marks the steps that can start a container which a killed command left behind. */
export const USER_STEPS = [
  {
    name: "compose up",
    weight: 4,
    starts: true,
    async run(walk) {
      // Without the flag, Compose itself would run a renamed database beside the old one.
      const renamed = (await walk.look()).some(({ role, service }) => role === "db" && service !== walk.site.dbName);
      await composeCreates(walk, renamed ? "up -d --remove-orphans" : "up -d");
    },
  },
  { name: "compose start", weight: 3, starts: true, run: (walk) => compose(walk, "start") },
  { name: "compose restart", weight: 3, starts: true, run: (walk) => compose(walk, "restart") },
  {
    name: "compose stop",
    weight: 3,
    run: (walk) => compose(walk, walk.random.chance(0.4) ? "stop" : `stop ${walk.random.pick(walk.site.services)}`),
  },
  { name: "compose run", weight: 2, run: (walk) => composeCreates(walk, "run --rm -T job") },
  {
    name: "compose build",
    weight: 2,
    run(walk) {
      if (walk.random.chance(0.7)) walk.site.newRelease();
      return walk.docker("compose build", [0]);
    },
  },
  {
    name: "docker rm",
    weight: 3,
    run: (walk) => remove(walk, (containers) => containers.length > 0 && `rm -f ${walk.random.pick(containers).id}`),
  },
  {
    name: "a prune",
    weight: 5,
    run: (walk) =>
      remove(walk, () => `${walk.random.pick(["container", "image", "network", "builder", "system"])} prune -f`),
  },
];

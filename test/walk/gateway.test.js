// WALK_STEPS sets the number of steps in all, and WALK_SEED the first seed.
import { after, before, describe, it } from "node:test";
import { NO_LAB, ownEngine } from "../support/engine.js";
import { APP, HAPROXY } from "../support/project.js";
import { GatewayWalk } from "./gateway-walk.js";

const { WALK_STEPS = 50, WALK_SEED = 1 } = process.env;
const LENGTH = 25;

describe("a random walk behind a gateway", { skip: NO_LAB, concurrency: 1 }, () => {
  let engine;
  before(async () => {
    engine = await ownEngine("forky", [APP, HAPROXY]);
  });
  after(() => engine?.down());

  for (let index = 0; index * LENGTH < Number(WALK_STEPS); index++) {
    const seed = Number(WALK_SEED) + index;
    it(`seed ${seed}: for ${LENGTH} steps, only the service's own replicas that have passed answer`, (t) =>
      new GatewayWalk(t, engine, seed).go(LENGTH));
  }
});

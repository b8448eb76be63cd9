// WALK_STEPS sets the number of steps in all, WALK_SEED the first seed, and WALK_STORE the image store.
import { after, before, describe, it } from "node:test";
import { NO_LAB, ownEngine } from "../support/engine.js";
import { APP } from "../support/project.js";
import { Walk } from "./walk.js";

const { WALK_STEPS, WALK_SEED = 1, WALK_STORE } = process.env;
const TOTAL = Number(WALK_STEPS ?? 50);
/** A failure ends only its own walk, so a long run is many walks. */
const LENGTH = WALK_STEPS ? 50 : 25;

describe("a random walk of our commands, the user's and accidents", { skip: NO_LAB, concurrency: 1 }, () => {
  let engine;
  before(async () => {
    engine = await ownEngine("forky", [APP], WALK_STORE);
  });
  after(() => engine?.down());

  for (let index = 0; index * LENGTH < TOTAL; index++) {
    const seed = Number(WALK_SEED) + index;
    const length = Math.min(LENGTH, TOTAL - index * LENGTH);
    it(`seed ${seed}: data and secrets are safe for ${length} steps, and each good deploy converges`, (t) =>
      new Walk(t, engine, seed).go(length));
  }
});

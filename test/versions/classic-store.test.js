import { after, before, describe } from "node:test";
import { builtImageTests } from "../support/built.js";
import { NO_LAB, ownEngine } from "../support/engine.js";
import { APP } from "../support/project.js";

describe("on the classic image store, a project that builds its image", { skip: NO_LAB, concurrency: 2 }, () => {
  let engine;
  before(async () => {
    engine = await ownEngine("forky", [APP], "classic");
  });
  after(() => engine?.down());
  builtImageTests(() => engine);
});

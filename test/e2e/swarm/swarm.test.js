// Starting a Swarm is slow, so the tests of all files in this folder share this one.
import { after, before, describe } from "node:test";
import { NO_SWARM, swarm } from "../../support/swarm.js";
import { dataTests } from "./data.js";
import { failureTests } from "./failures.js";
import { inputTests } from "./inputs.js";
import { nodeTests } from "./nodes.js";
import { rolloutTests } from "./rollouts.js";
import { refusalTests } from "./takeovers-and-refusals.js";

describe("on a Swarm of three engines", { skip: NO_SWARM }, () => {
  const lab = NO_SWARM ? undefined : swarm();
  before(() => lab.up());
  after(() => lab.down());

  describe("a deploy", { concurrency: true }, () => {
    rolloutTests(lab);
    failureTests(lab);
    dataTests(lab);
    inputTests(lab);
    refusalTests(lab);
  });

  // These cut a node off, so they run alone, after the others.
  describe("a rollout", () => nodeTests(lab));
});

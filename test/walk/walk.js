import assert from "node:assert/strict";
import { faultProxy } from "../support/fault-proxy.js";
import { project } from "../support/project.js";
import { run } from "../support/run.js";
import { ACCIDENTS } from "./accidents.js";
import { checkOutput } from "./checks.js";
import { Ledger } from "./ledger.js";
import { Model } from "./model.js";
import { Observer } from "./observer.js";
import { goodDeploy, OUR_STEPS } from "./our-steps.js";
import { random } from "./random.js";
import { Site } from "./site.js";
import { StepLog } from "./step-log.js";
import { USER_STEPS } from "./user-steps.js";

const STEPS = [...OUR_STEPS, ...USER_STEPS, ...ACCIDENTS];
const DEPLOY = { name: "a deploy of the files as they are", run: goodDeploy };

function checkExit(command, { status }, allowed) {
  assert.ok(allowed.includes(status), `Wrong exit: \`${command}\` gave ${status}, not ${allowed.join(" or ")}.`);
}

/** One project on the engine, and all that a step needs to act on it and to check the result. */
export class Walk {
  log = new StepLog();
  /** Set by an accident: gives the result of a command that it runs itself, or nothing. */
  intercept;

  constructor(t, engine, seed) {
    this.t = t;
    this.engine = engine;
    this.seed = seed;
    this.p = project(t, undefined, engine);
    this.site = new Site(this.p, random(seed));
    this.model = new Model(this.site);
    this.observer = new Observer(engine, this.p.name);
    this.ledger = new Ledger(this.observer);
  }

  /** Takes `length` random steps between two good deploys. */
  async go(length) {
    await this.site.create();
    this.faultProxy = await faultProxy(this.t, this.p);
    for (let number = 0; number <= length + 1; number++) {
      // Each step draws afresh, so a kill that lands elsewhere on another run changes few of the later choices.
      this.random = random(`${this.seed}/${number}`);
      const weightOf = ({ weight, boost }) => weight * (boost?.(this) ?? 1);
      await this.#take(number === 0 || number > length ? DEPLOY : this.random.weighted(STEPS, weightOf), number);
    }
  }

  async #take(step, number) {
    this.log.begin(step.name);
    try {
      await step.run(this);
      this.log.end(await this.checkData());
    } catch (error) {
      this.log.end(await this.look().catch(() => []));
      const where = `Seed ${this.seed}, step ${number} (${step.name})`;
      const reason = error instanceof assert.AssertionError ? error.message : error.stack;
      assert.fail(`${where}: ${reason}\n${JSON.stringify(this.site.settings)}\n${this.log}`);
    }
  }

  async look() {
    const containers = await this.observer.containers();
    this.model.observe(containers);
    return containers;
  }

  /** Checks the data, and then writes more of it. */
  async checkData() {
    const containers = await this.look();
    this.ledger.check(containers);
    await this.ledger.write(containers);
    return containers;
  }

  /** Notes what a command of ours printed, and checks that. */
  record(command, result) {
    this.log.command(`orchestrate ${command}`, result);
    checkOutput(this, result);
  }

  /** Runs a command of ours on the site as it is now, and expects one of the `allowed` exit statuses. */
  async ours(command, allowed) {
    this.site.write();
    const result = await (this.intercept?.(command) ?? this.p.start(command).done);
    this.record(command, result);
    checkExit(command, result, allowed);
    return result;
  }

  async json(command, allowed) {
    return JSON.parse((await this.ours(`${command} --format json`, allowed)).stdout);
  }

  /** The same for a command of the user's. */
  async docker(command, allowed) {
    this.site.write();
    const result = await run("docker", command.split(" "), { cwd: this.p.dir, env: this.engine.env });
    this.log.command(`docker ${command}`, result);
    checkExit(`docker ${command}`, result, allowed);
  }
}

// What the manual lets a user expect after the steps so far. Where a kill leaves two answers, both are allowed.
import { DB_NAMES } from "./site.js";

export const runningOf = (containers, service) =>
  containers.filter((container) => container.running && (!service || container.service === service));

export const versionsOf = (containers, service) => runningOf(containers, service).map(({ version }) => version);

const idsOf = (containers) => String(runningOf(containers).map(({ id }) => id));

export class Model {
  /** The containers that the last good deploy left, for as long as nothing has disturbed them or the files. */
  settled;
  /** A broken version has been in the files since the last good deploy, so a command may meet it. */
  tainted = false;
  /** `{ versions, whole }`: what an undo must bring back for each service, and whether one with no service must. */
  undo;
  /** Compose has made containers, from a version or an image that none of our commands may have seen. */
  madeByCompose = false;
  /** The services that are paused, and those that may be. */
  paused = new Set();
  maybePaused = new Set();
  #scaled = new Map();

  constructor(site) {
    this.site = site;
  }

  disturb() {
    this.settled = undefined;
    this.undo = undefined;
  }

  observe(containers) {
    this.tainted ||= this.site.broken;
    if (this.settled && idsOf(this.settled) !== idsOf(containers)) this.settled = undefined;
  }

  settle(containers) {
    this.settled = containers;
    this.tainted = false;
    for (const service of this.site.services) this.scaled(service, runningOf(containers, service).length);
  }

  /** The counts that a deploy may give the service. */
  counts(service) {
    const stated = service === "web" && this.site.settings.replicas;
    return stated ? [stated] : (this.#scaled.get(service) ?? [1]);
  }

  scaled(service, count) {
    this.#scaled.set(service, [count]);
  }

  mayBeScaled(service, count) {
    this.#scaled.set(service, [...this.counts(service), count]);
  }

  /** The manual does not say whether a service that is removed and comes back keeps its count or its pause. */
  dbMayBeRemoved() {
    for (const service of DB_NAMES) this.mayBeScaled(service, 1);
    this.mayBeResumed(DB_NAMES);
  }

  setPaused(service, paused) {
    for (const set of [this.paused, this.maybePaused]) set[paused ? "add" : "delete"](service);
  }

  mayBeResumed(services) {
    for (const service of services) this.paused.delete(service);
  }

  /** The exit statuses of a command that works from history, and so must succeed on a settled project. */
  get statuses() {
    if (this.settled) return [0];
    return this.tainted ? [0, 1, 2] : [0, 2];
  }
}

// Steps that run our commands. Each updates the model before its command, since a kill may end that at any call.
// `calls` is about how many changes the command asks of the engine, for steps that may be killed.
// `movesData` marks those that give a volume to another container.
import assert from "node:assert/strict";
import { checkConverged, checkCount, checkStatus, checkTagServes, checkVersions, wantedVersion } from "./checks.js";
import { runningOf, versionsOf } from "./model.js";
import { DB_NAMES, isBroken, ROLES, roleOf } from "./site.js";

/** Mostly a service of the files, and now and then the name that the database does not have there. */
const anyService = ({ site, random }) => random.pick([...site.services, ...site.services, "web", ...DB_NAMES]);

/** The model's statuses, for a command that is refused for a service which is not there. */
const statusesFor = ({ site, model }, service) => (site.services.includes(service) ? model.statuses : [0, 1, 2]);

/** Asks which services are paused where a kill or a canary has left that open. */
async function pausedServices(walk) {
  const { model, site } = walk;
  if (model.maybePaused.size === 0) return [];
  const { items } = await walk.json("get deployments", [0]);
  for (const { name, paused } of items) {
    const allowed = paused ? model.maybePaused.has(name) : !model.paused.has(name);
    assert.ok(allowed, `Wrong pause: ${name} is ${paused ? "" : "not "}paused.`);
    model.setPaused(name, paused);
  }
  return site.services.filter((service) => model.paused.has(service));
}

/** A deploy only scales a paused service. The change comes with the resume. */
async function deployWhilePaused(walk, command, paused, release) {
  const { model, site } = walk;
  const before = await walk.look();
  // The version that a paused service is scaled with may be a broken one.
  const statuses = model.tainted ? [0, 1] : [0];
  const { status } = await walk.ours(command, statuses);
  const after = await walk.look();
  for (const service of status === 0 ? paused : []) {
    const wanted = wantedVersion(site, service, release);
    const held = runningOf(before, service).length > 0 && !before.some(({ version }) => version === wanted);
    assert.ok(!held || !versionsOf(after, service).includes(wanted), `Wrong pause: ${service} was rolled out.`);
    if (!model.tainted) checkCount(walk, after, service);
  }
  model.mayBeResumed(paused);
  await walk.ours("rollout resume", status === 0 ? [0] : [0, 1]);
  for (const service of paused) model.setPaused(service, false);
  if (status !== 0) await walk.ours(command, [0]);
}

/** Deploys good files, after which all must be as they say, whatever came before. */
export async function goodDeploy(walk, { build } = {}) {
  const { model, site, observer } = walk;
  const before = model.settled;
  site.repair();
  const tagged = await observer.releaseOf(site.webImage);
  // The user's own build, or one of ours that was killed, can leave the tag on a broken image.
  const builds = build || (tagged && isBroken(tagged));
  const release = builds || !tagged ? site.release : tagged;
  const command = builds ? "deploy --build" : "deploy";
  const paused = await pausedServices(walk);
  model.disturb();
  if (paused.length > 0) await deployWhilePaused(walk, command, paused, release);
  else await walk.ours(command, [0]);
  await checkConverged(walk, release);
  if (!before || paused.length > 0) return;
  const changed = [...new Set(before.map(({ service }) => service))].filter(
    (service) => versionsOf(before, service)[0] !== versionsOf(model.settled, service)[0],
  );
  const versions = new Map(changed.map((service) => [service, versionsOf(before, service)]));
  const sameCounts = before.length === model.settled.length;
  if (changed.length > 0 && sameCounts) model.undo = { versions, whole: true };
}

/** For a step that needs to know exactly what runs. */
export async function settle(walk) {
  if (!walk.model.settled || walk.model.maybePaused.size > 0) await goodDeploy(walk);
}

async function brokenDeploy(walk, service, command) {
  const { model } = walk;
  const before = model.settled;
  const mayNotStart = model.maybePaused.has(service) || model.counts(service).includes(0);
  model.disturb();
  await walk.ours(command, mayNotStart ? [0, 1] : [1]);
  if (mayNotStart) return;
  const after = await walk.look();
  const serving = versionsOf(after, service);
  if (command.includes("--build") && serving.length > 0 && !serving.some(isBroken)) await checkTagServes(walk);
  if (!before) return;
  const versions = versionsOf(before, service);
  checkVersions(after, service, versions);
  model.undo = { versions: new Map([[service, versions]]) };
}

function brokenVersion(walk, service) {
  const { site, random } = walk;
  site.repair();
  site.newVersion(roleOf(service), random.pick(["exits", "unhealthy"]));
  return brokenDeploy(walk, service, random.pick(["deploy", "deploy --format json", `deploy ${service}`]));
}

async function undo(walk) {
  const { model, site, random } = walk;
  const { versions, whole } = model.undo ?? {};
  const known = [...(versions?.keys() ?? [])].filter((name) => site.services.includes(name));
  const named = versions ? random.pick(known) : anyService(walk);
  const service = (!versions || whole) && random.chance(0.4) ? undefined : named;
  const before = await walk.look();
  // History may have a broken version that Compose ran, and may have nothing to go back to.
  const statuses = versions ? [0] : model.tainted || model.madeByCompose ? [0, 1, 2] : [0, 2];
  model.disturb();
  model.mayBeResumed(service ? [service] : [...ROLES, ...DB_NAMES]);
  if (!service || roleOf(service) === "db") model.dbMayBeRemoved();
  const result = await walk.json(service ? `rollout undo ${service}` : "rollout undo", statuses);
  if (result.result !== "ok") return;
  if (service) model.setPaused(service, false);
  const after = await walk.look();
  for (const [name, wanted] of versions ?? []) if (!service || name === service) checkVersions(after, name, wanted);
  for (const { service: name } of result.services.filter(({ action }) => action === "update")) {
    const [first, ...others] = versionsOf(after, name);
    const worked = !first || (!isBroken(first) && others.every((version) => version === first));
    assert.ok(worked, `Wrong version: after an undo ${name} runs [${versionsOf(after, name)}].`);
  }
  const releaseIn = (containers) => versionsOf(containers, "web")[0]?.split(" ")[1];
  if (versions && releaseIn(before) !== releaseIn(after)) await checkTagServes(walk);
}

async function scale(walk, service, count) {
  const { model } = walk;
  const [before, statuses] = [model.settled, statusesFor(walk, service)];
  model.disturb();
  model.mayBeScaled(service, count);
  if ((await walk.ours(`scale ${service}=${count}`, statuses)).status !== 0) return;
  model.scaled(service, count);
  const [version] = versionsOf(before ?? [], service);
  if (version) checkVersions(await walk.look(), service, Array(count).fill(version));
}

async function checkRefused(walk, command) {
  const before = await walk.look();
  await walk.ours(command, [2]);
  const ids = (containers) => containers.filter(({ service }) => service).map(({ id }) => id);
  assert.deepEqual(ids(await walk.look()), ids(before), "A refused command changed the containers.");
}

export const OUR_STEPS = [
  {
    name: "a good deploy",
    weight: 9,
    calls: 24,
    run(walk) {
      const { site, random } = walk;
      if (random.chance(0.1)) site.newPassword();
      else for (const role of ROLES) if (random.chance(0.4)) site.newVersion(role);
      return goodDeploy(walk);
    },
  },
  {
    name: "a good deploy of a data service",
    weight: 3,
    movesData: true,
    calls: 18,
    run(walk) {
      walk.site.newVersion(walk.random.pick(["db", "store"]));
      return goodDeploy(walk);
    },
  },
  { name: "a broken deploy of web", weight: 3, calls: 16, run: (walk) => brokenVersion(walk, "web") },
  {
    name: "a broken deploy of a data service",
    weight: 3,
    movesData: true,
    calls: 18,
    run: (walk) => brokenVersion(walk, walk.random.pick([walk.site.dbName, "store"])),
  },
  {
    name: "a good build",
    weight: 3,
    calls: 30,
    run(walk) {
      if (walk.random.chance(0.7)) walk.site.newRelease();
      return goodDeploy(walk, { build: true });
    },
  },
  {
    name: "a broken build",
    weight: 2,
    calls: 24,
    run(walk) {
      walk.site.repair();
      walk.site.newRelease(true);
      return brokenDeploy(walk, "web", walk.random.pick(["deploy --build", "deploy --build web"]));
    },
  },
  // An undo shows most where the model knows what it must bring back.
  { name: "an undo", weight: 6, boost: ({ model }) => (model.undo ? 4 : 1), calls: 14, run: undo },
  {
    name: "a pause",
    weight: 2,
    async run(walk) {
      const service = walk.random.pick(["web", ...walk.site.services]);
      walk.model.undo = undefined;
      const { status } = await walk.ours(`rollout pause ${service}`, walk.model.statuses);
      if (status === 0) walk.model.setPaused(service, true);
    },
  },
  {
    name: "a resume",
    weight: 1,
    boost: ({ model }) => (model.maybePaused.size > 0 ? 6 : 1),
    calls: 10,
    async run(walk) {
      const { model, random } = walk;
      const service = random.pick([...model.maybePaused]) ?? "web";
      const statuses = model.paused.has(service) ? statusesFor(walk, service) : [0, 1, 2];
      const allowed = model.maybePaused.has(service) ? statuses : [2];
      model.disturb();
      model.mayBeResumed([service]);
      if ((await walk.ours(`rollout resume ${service}`, allowed)).status === 0) model.setPaused(service, false);
    },
  },
  {
    name: "a canary",
    weight: 2,
    calls: 16,
    async run(walk) {
      const { model, site } = walk;
      const before = model.maybePaused.size === 0 && model.settled;
      const statuses = model.tainted ? [0, 1, 2] : [0, 2];
      site.repair();
      site.newVersion("web");
      model.disturb();
      for (const service of site.services) model.maybePaused.add(service);
      const { status, stderr } = await walk.ours("deploy --pause-after 1", statuses);
      if (status === 2) return assert.match(stderr, /has 1 replica, so --pause-after 1 would replace it whole/);
      if (!before) return;
      const versions = versionsOf(await walk.look(), "web");
      const fresh = versions.filter((version) => version.startsWith(`${site.web.version} `));
      const count = runningOf(before, "web").length;
      assert.ok(fresh.length === 1 && versions.length === count, `Wrong canary: web runs [${versions}].`);
      model.setPaused("web", count > 1);
    },
  },
  { name: "a scale of web", weight: 3, calls: 6, run: (walk) => scale(walk, "web", walk.random.between(1, 3)) },
  {
    name: "a scale of the database to 0 or 1",
    weight: 2,
    calls: 6,
    run: (walk) => scale(walk, walk.random.pick([walk.site.dbName, ...DB_NAMES]), walk.random.pick([0, 1, 1])),
  },
  {
    name: "a scale of the database to 2",
    weight: 2,
    run: (walk) => checkRefused(walk, `scale ${walk.site.dbName}=2`),
  },
  {
    name: "a restart",
    weight: 3,
    calls: 12,
    async run(walk) {
      const { model } = walk;
      const service = anyService(walk);
      const before = model.settled;
      const statuses = model.maybePaused.has(service) ? [0, 1, 2] : statusesFor(walk, service);
      model.disturb();
      const { status } = await walk.ours(`rollout restart ${service}`, model.paused.has(service) ? [2] : statuses);
      if (status !== 0 || !before) return;
      const after = await walk.look();
      checkVersions(after, service, versionsOf(before, service));
      const kept = runningOf(after, service).filter(({ id }) => before.some((old) => old.id === id));
      assert.ok(kept.length === 0, `No restart: ${kept[0]?.name} was not replaced.`);
    },
  },
  {
    name: "a rename of the database",
    weight: 2,
    movesData: true,
    calls: 16,
    run(walk) {
      const { site, model } = walk;
      site.dbName = DB_NAMES.find((name) => name !== site.dbName);
      model.dbMayBeRemoved();
      return goodDeploy(walk);
    },
  },
  {
    name: "a changed mount",
    weight: 2,
    movesData: true,
    calls: 18,
    run(walk) {
      const { site, random } = walk;
      const role = random.pick(["db", "store"]);
      if (role === "db" && random.chance(0.6)) site.db.path = site.db.path === "/data" ? "/var/lib/db" : "/data";
      else site[role].logs = !site[role].logs;
      site.newVersion(role);
      return goodDeploy(walk);
    },
  },
  {
    name: "a named volume in place of the anonymous one",
    weight: 1,
    async run(walk) {
      const { site, model, random } = walk;
      await settle(walk);
      site.store.volume = "named";
      await checkRefused(walk, "deploy");
      const insists = random.chance(0.6);
      if (insists) await walk.ours("deploy --yes", [0]);
      site.store.volume = undefined;
      if (!insists) return;
      model.disturb();
      await walk.ours(random.pick(["rollout undo --yes", "rollout undo store --yes"]), [0]);
      checkVersions(await walk.look(), "store", [site.store.version]);
    },
  },
  {
    name: "a look at history",
    weight: 5,
    async run(walk) {
      const { random } = walk;
      const service = anyService(walk);
      const { revisions } = await walk.json(`rollout history ${service}`, roleOf(service) === "db" ? [0, 2] : [0]);
      if (!revisions) return;
      const format = random.pick(["", " --format json"]);
      await walk.ours(`rollout history ${service} --revision ${random.pick(revisions).revision}${format}`, [0]);
    },
  },
  {
    name: "a look at the project",
    weight: 6,
    run(walk) {
      const { random } = walk;
      const views = ["get deployments", "get rs", "get pods", "describe deployment", "describe pod"];
      if (random.chance(0.25)) return walk.ours(`deploy --dry-run${random.pick(["", " --format json"])}`, [0]);
      const view = random.pick(views);
      const formats = view.startsWith("get") ? ["", " -o wide", " -o yaml"] : [""];
      return walk.ours(view + random.pick([...formats, " --format json"]), [0]);
    },
  },
  { name: "a look at the status", weight: 8, run: checkStatus },
];

// The promises about output and about what runs. Those about data are in the ledger.
import assert from "node:assert/strict";
import { runningOf, versionsOf } from "./model.js";
import { isBroken, roleOf } from "./site.js";

const INTERNAL_ERROR =
  /\b(Type|Reference|Range|Syntax)Error\b|Cannot (read|set|destructure) propert|is not (a function|iterable|defined)|\[object Object\]|\b(undefined|NaN)\b|^\s+at .*:\d+:\d+/m;
const MISSING_IMAGE = /image.* is gone|No such image|pull access denied|registry-1\.docker\.io/i;

export function checkOutput({ site, model }, { output }) {
  for (const secret of site.secrets) assert.ok(!output.includes(secret), `Printed secret: ${secret}.`);
  assert.ok(!INTERNAL_ERROR.test(output), `Internal error: "${INTERNAL_ERROR.exec(output)?.[0]}" was printed.`);
  // An image that only Compose ran can be dropped by the next build before any command of ours could hold it.
  assert.ok(model.madeByCompose || !MISSING_IMAGE.test(output), "Lost image: a command missed one that had served.");
}

/** The `version` of a container that is as the files say. */
export const wantedVersion = (site, service, release) =>
  service === "web" ? `${site.web.version} ${release}` : site[roleOf(service)].version;

export function checkCount({ model }, containers, service) {
  const [count, counts] = [runningOf(containers, service).length, model.counts(service)];
  assert.ok(counts.includes(count), `Wrong count: ${service} runs ${count}, not ${counts.join(" or ")}.`);
  return count;
}

/** Exactly what the files want runs, and a further deploy agrees. */
export async function checkConverged(walk, release) {
  const { site } = walk;
  const status = await walk.json("rollout status --timeout 60s", [0]);
  const containers = await walk.look();
  const wanted = site.services.flatMap((service) => {
    const { path, logs } = site[roleOf(service)];
    return Array.from({ length: checkCount(walk, containers, service) }, (_, index) => ({
      name: `${service}-${index + 1}`,
      version: wantedVersion(site, service, release),
      state: "running",
      health: "healthy",
      restart: site.settings.restart,
      networks: ["default"],
      paths: [path, logs && "/logs"].filter(Boolean).sort(),
    }));
  });
  const found = containers.map(({ name, version, state, health, restart, networks, volumes }) => {
    return { name, version, state, health, restart, networks, paths: volumes.map(({ path }) => path).sort() };
  });
  const byName = (list) => Object.fromEntries(list.map(({ name, ...rest }) => [name, rest]));
  assert.deepEqual(byName(found), byName(wanted));

  assert.deepEqual(
    Object.fromEntries(status.services.map((s) => [s.service, [s.state, s.desired, s.updated, s.ready, s.old]])),
    Object.fromEntries(
      site.services.map((service) => {
        const count = runningOf(containers, service).length;
        return [service, ["complete", count, count, count, 0]];
      }),
    ),
  );

  const { plan } = await walk.json("deploy", [0]);
  const busy = plan.services.filter(({ action }) => action !== "skip").map(({ service }) => service);
  assert.ok(busy.length === 0, `Not converged: a second deploy had work for ${busy.join(", ")}.`);
  walk.model.settle(containers);
  await walk.look();
  assert.ok(walk.model.settled, "Not converged: a second deploy changed the containers.");
  const servers = containers.filter(({ dataDir }) => dataDir).length;
  assert.equal(await walk.ledger.write(containers), servers, "A healthy data service took no write.");
}

/** The status never calls a service complete unless enough replicas of one good version run, all of them healthy. */
export async function checkStatus(walk) {
  const before = await walk.look();
  const { services } = await walk.json("rollout status --watch=false", [0, 1]);
  const after = await walk.look();
  for (const { service, desired } of services.filter(({ state }) => state === "complete")) {
    const isComplete = (containers) => {
      const versions = versionsOf(containers, service);
      const healthy = runningOf(containers, service).filter(({ health }) => health === "healthy");
      return desired === 0 || (healthy.length >= desired && new Set(versions).size === 1 && !versions.some(isBroken));
    };
    // Health can change while the command runs, so either look may confirm it.
    assert.ok(isComplete(before) || isComplete(after), `False status: ${service} is said to be complete.`);
  }
}

export function checkVersions(containers, service, wanted) {
  const found = versionsOf(containers, service);
  assert.ok(String(found) === String(wanted), `Wrong version: ${service} runs [${found}], not [${wanted}].`);
}

/** Otherwise the next `docker compose run` or plain deploy would bring back the image that was left. */
export async function checkTagServes(walk) {
  const tagged = await walk.observer.releaseOf(walk.site.webImage);
  const serving = versionsOf(await walk.look(), "web");
  const message = `Wrong tag: it names ${tagged}, and web runs [${serving}].`;
  assert.ok(
    serving.some((version) => version.endsWith(` ${tagged}`)),
    message,
  );
}

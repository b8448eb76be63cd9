// Deploys examples/shop, and takes it through a release, two bad releases and an undo while requests keep coming.
import { readFileSync } from "node:fs";
import { startLoad } from "../test/support/load.js";
import { freePort, HAPROXY, project, ROOT } from "../test/support/project.js";

const cleanups = [];
const port = await freePort();
const shop = project(
  { after: (cleanup) => cleanups.push(cleanup) },
  readFileSync(`${ROOT}/examples/shop/compose.yaml`, "utf8"),
  { env: { PORT: String(port) } },
);

let interrupted = false;
process.on("SIGINT", () => {
  interrupted = true;
});

async function step(comment, command, { variables = {}, status = 0 } = {}) {
  if (interrupted) throw new Error("Interrupted.");
  const settings = Object.entries(variables).map(([name, value]) => `${name}=${value} `);
  console.log(`\n# ${comment}\n$ ${settings.join("")}docker orchestrate ${command}`);
  const run = shop.start(command, variables);
  for (const stream of ["stdout", "stderr"]) run.child[stream].pipe(process[stream], { end: false });
  const result = await run.done;
  if (result.status !== status) throw new Error(`It exited with ${result.status}, not ${status}.`);
}

let load;
try {
  await step("Move the published port to a gateway. This edits the files.", `expose web --http --image ${HAPROXY}`);
  await step("The first deploy.", "deploy");
  load = startLoad(port, { clients: 8, pauseMs: 10 });
  await step("From now on, requests keep coming. A new version:", "deploy", { variables: { VERSION: "v2" } });
  await step("A broken version is stopped, and v2 keeps serving.", "deploy", {
    variables: { VERSION: "v3", BROKEN: "1" },
    status: 1,
  });
  await step("What has happened so far.", "rollout history web");
  await step("Back to the first version.", "rollout undo web --to-revision 1");
  const { sent, failed, answers } = await load.stop();
  // Only real requests can find this one out, so a few of them fail. They are counted apart.
  load = startLoad(port, { clients: 8, pauseMs: 10 });
  await step("A version that passes its health check, and answers every request with 500.", "deploy", {
    variables: { VERSION: "v4", FAILS: "1" },
    status: 1,
  });
  const trial = await load.stop();
  await step("Clean up.", "down");
  console.log(
    `\nThe version that its health check missed was stopped after ${trial.failed} bad answers in ${trial.sent} requests.`,
  );
  console.log("In the steps before it:");
  console.log(
    `Answers by version: ${Object.entries(answers)
      .map(([version, count]) => `${version} ${count}`)
      .join(", ")}`,
  );
  console.log(`Requests sent: ${sent}, failed: ${failed}`);
  process.exitCode = failed > 0 || trial.failed > 20 ? 1 : 0;
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await load?.stop();
  for (const cleanup of cleanups) await cleanup();
}

import { claimTemplate, env, headless, job, statefulSet, yaml } from "../../test/support/manifests.js";
import { sleeper } from "../../test/support/namespace.js";
import { APP, HAPROXY } from "../../test/support/project.js";
import { figure, medians, section, table } from "../figures.js";
import { site } from "../site.js";

const SIZES = [3, 30];
const VARIABLES = { ORCHESTRATE_GATEWAY_IMAGE: HAPROXY };

function commands(size) {
  const p = site();
  const ours = (words) => p.timed(`orchestrate -n ${p.name} ${words}`, VARIABLES);
  const applying = (file, objects) => () => {
    p.write(file, yaml(...objects(env(p.next()))));
    return ours(`apply --yes -f ${file}`);
  };
  const set = (variables) => [
    headless("db"),
    statefulSet("db", sleeper({ env: variables, volumeMounts: [{ name: "data", mountPath: "/data" }] }), {
      replicas: size,
      volumeClaimTemplates: [claimTemplate("data")],
    }),
  ];
  return {
    "An update of a StatefulSet": applying("db.yaml", set),
    "Its `apply` with nothing to do": () => ours("apply -f db.yaml"),
    "`diff`": () => ours("diff -f db.yaml"),
    "`get pods -o json`": () => ours("get pods -o json"),
    "A Job, one pod at a time": applying("job.yaml", (variables) => [
      job("work", { image: APP, command: ["true"], env: variables }, { completions: size }),
    ]),
    "As many `docker run --rm`": async () => {
      let seconds = 0;
      for (let n = 0; n < size; n++)
        seconds += (await p.timed(`run --rm --network=${p.name}_default ${APP} true`)).seconds;
      return { seconds };
    },
  };
}

export async function measure(repeats) {
  const results = [];
  for (const size of SIZES) {
    const takes = commands(size);
    await Object.values(takes)[0]();
    results.push(await medians(repeats, takes));
  }
  const rows = Object.keys(results[0]).map((name) => [
    name,
    ...results.map((result) => figure(result[name].seconds, 2)),
    figure(results.at(-1)[name].megabytes),
  ]);
  return section("Manifests", table(["Command", ...SIZES.map((size) => `${size} pods (s)`), "Peak memory (MB)"], rows));
}

import { GATEWAY_IMAGE } from "./gateway.js";
import { yaml } from "./manifests.js";
import { APP, project } from "./project.js";
import { docker } from "./run.js";

/** A container that does nothing, is ready at once and stops at once. */
export const sleeper = (rest) => ({
  image: APP,
  command: ["sh", "-c", "trap 'exit 0' TERM; sleep 100000 & wait"],
  readinessProbe: { exec: { command: ["true"] }, periodSeconds: 60 },
  ...rest,
});

/** A project with no Compose file, whose commands all name it with -n. */
export function namespace(t, env) {
  const p = project(t, undefined, { env: { ORCHESTRATE_GATEWAY_IMAGE: GATEWAY_IMAGE, ...env } });
  // The volume of an emptyDir has no name of ours.
  t.after(async () => {
    const volumes = await docker("volume", "ls", "-q", `--filter=label=com.docker.compose.project=${p.name}`);
    if (volumes) await docker("volume", "rm", ...volumes.split("\n"));
  });
  const exits = (status, args, ...rest) =>
    p.exits(status, ["-n", p.name, ...(typeof args === "string" ? args.split(" ") : args)], ...rest);
  const text = async (...call) => (await exits(0, ...call)).stdout.trim();
  const k = {
    p,
    exits,
    text,
    applying: (status, ...objects) => exits(status, "apply -f -", {}, { input: yaml(...objects) }),
    apply: async (...objects) => (await k.applying(0, ...objects)).output,
    /** The cells of a listing, its titles first. */
    table: async (args) => (await text(`get ${args}`)).split("\n").map((line) => line.split(/ {2,}/)),
    pods: async (name = "") => JSON.parse(await text(`get pods --format json ${name}`.trim())).items,
    sh: (pod, script, ...flags) => text(["exec", pod, ...flags, "--", "sh", "-c", script]),
  };
  return k;
}

export const podNames = (pods) => pods.map(({ name }) => name).sort();

import { tmpdir } from "node:os";

export const outcomes = async (p, service = "web") =>
  (await p.json(`rollout history ${service} --format json`)).revisions.map((r) => `${r.revision} ${r.outcome}`);

/** Runs a command in a folder that has none of the project's files. */
export const withoutFiles = (p, command, status = 0, variables = {}) =>
  p.exits(status, `${command} -p ${p.name}`, variables, { cwd: tmpdir() });

import { isUtf8 } from "node:buffer";
import { readFile, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { withEvents } from "#history/revisions";
import { type Context, recordOf, withProject } from "#session";
import { messageOf, refusal } from "#util";

/** HAProxy answers from one buffer. */
const LARGEST_PAGE_BYTES = 60 * 1024;

const DEFAULT_PAGE = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<title>Down for maintenance</title>
<body style="font-family: system-ui, sans-serif; text-align: center; margin: 20vh 1em">
<h1>Down for maintenance</h1>
<p>We will be back soon.</p>
`;

async function readPage(name: string, cwd: string): Promise<string> {
  const path = resolve(cwd, name);
  const unreadable = (error: unknown): never => {
    throw refusal(`The page ${name} cannot be read: ${messageOf(error)}`);
  };
  const found = await stat(path).catch(unreadable);
  if (!found.isFile() || found.size === 0 || found.size > LARGEST_PAGE_BYTES)
    throw refusal(`The page ${name} must be a file of 1 byte to ${LARGEST_PAGE_BYTES / 1024} kB.`);
  const bytes = await readFile(path).catch(unreadable);
  if (!isUtf8(bytes)) throw refusal(`The page ${name} is not UTF-8.`, "Save it as UTF-8.");
  return bytes.toString();
}

/** Takes no lock, so that it works during a rollout, and from a deploy's own hooks. */
export async function maintenance(
  context: Context<{ readonly page?: string }>,
  service: string,
  on: boolean,
): Promise<void> {
  const given = context.flags.page === undefined ? undefined : await readPage(context.flags.page, context.cli.cwd);
  return withProject(context, "reads", async (session) => {
    const { store, target, emit } = session;
    const before = recordOf(session, service).maintenance;
    const time = new Date().toISOString();
    const state = on ? { since: before?.since ?? time, page: given ?? before?.page ?? DEFAULT_PAGE } : undefined;
    await target.maintain(service, state?.page, store.history);
    const events =
      on === Boolean(before) ? [] : [{ time, text: `maintenance turned ${on ? "on" : "off"} by ${context.self.user}` }];
    await store.amend(service, (record) => withEvents({ ...record, maintenance: state }, events));
    const text = on
      ? `Service ${service} is in maintenance: its gateway answers 503, until \`docker orchestrate maintenance off ${service}\`.`
      : `Service ${service} is ${before ? "out of" : "not in"} maintenance.`;
    emit({ type: "note", text });
  });
}

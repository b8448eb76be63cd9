import { once } from "node:events";
import { connect, createServer } from "node:net";
import { docker } from "./run.js";

/**
 * A proxy on the engine's socket that can kill a command at any one of its calls. The call itself still reaches the
 * engine. Unless `everyCall`, reads are not counted: a cut at one leaves what a cut at the change before it leaves.
 */
export async function cutter(t, p, everyCall) {
  const socket = (await docker("context", "inspect", "--format={{.Endpoints.docker.Host}}")).replace("unix://", "");
  const path = `${p.dir}/proxy.sock`;
  const open = new Set();
  let onCall = () => {};
  const server = createServer((client) => {
    const engine = connect(socket);
    let cut = false;
    for (const side of [client, engine]) open.add(side.on("error", () => {}).on("close", () => open.delete(side)));
    engine.on("data", (chunk) => client.write(chunk)).on("end", () => client.end());
    client.on("close", () => cut || engine.destroy());
    client.on("data", (chunk) => {
      const [call, method] = /^(GET|HEAD|POST|PUT|DELETE) \S+/.exec(chunk.toString("latin1")) ?? [];
      engine.write(chunk);
      if (call && (everyCall || !/GET|HEAD/.test(method))) cut = onCall(call, engine, client);
    });
  }).listen(path);
  await once(server, "listening");
  t.after(() => {
    for (const side of open) side.destroy();
    server.close();
  });

  /** Runs the command up to its `count`th call after it has printed `from`. Resolves with that call, if it came to it. */
  return async (count, args, variables, from) => {
    const command = p.start(args, { ...variables, DOCKER_HOST: `unix://${path}`, DOCKER_CONTEXT: undefined });
    let [seen, counting] = [0, !from];
    let last;
    command.child.stdout.on("data", (text) => {
      counting ||= from.test(text);
    });
    onCall = (call, engine, client) => {
      if (!counting || ++seen !== count) return false;
      command.signal("SIGKILL");
      // A request whose body never came gets no answer until its connection ends.
      const unanswered = once(client, "close").then(
        () => setTimeout(() => engine.end(), 2000).unref(),
        () => {},
      );
      last = Promise.race([once(engine, "data"), once(engine, "close")])
        .catch(() => unanswered)
        .then(() => call);
      return true;
    };
    await command.done;
    return last;
  };
}

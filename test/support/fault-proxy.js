import { once } from "node:events";
import { connect, createServer } from "node:net";

const isChange = (call) => !/^(GET|HEAD)/.test(call);
const REFUSAL = "HTTP/1.1 500 Internal Server Error\r\nContent-Length: 14\r\n\r\ndevice is busy";

/** A proxy on the engine's socket, which kills, holds, refuses or disconnects a command at a chosen API call. */
export async function faultProxy(t, p) {
  const host = await p.docker("context", "inspect", "--format={{.Endpoints.docker.Host}}");
  const path = `${p.dir}/proxy.sock`;
  const open = new Set();
  const unanswered = new Map();
  const eventStreams = new Set();
  let onCall = () => {};
  let refused;
  const server = createServer((client) => {
    const engine = connect(host.replace("unix://", ""));
    for (const side of [client, engine]) open.add(side.on("error", () => {}).on("close", () => open.delete(side)));
    engine.on("data", (chunk) => client.write(chunk)).on("end", () => client.end());
    client.on("close", () => {
      // A request whose body never came gets no answer until its connection ends.
      if (unanswered.has(engine)) setTimeout(() => engine.end(), 2000).unref();
      else engine.destroy();
    });
    client.on("data", (chunk) => {
      const [call] = /^(GET|HEAD|POST|PUT|DELETE) \S+/.exec(chunk.toString("latin1")) ?? [];
      if (call && refused?.test(call)) return client.write(REFUSAL);
      engine.write(chunk);
      if (!call) return;
      if (/^GET \S*\/events/.test(call)) eventStreams.add(client);
      if (isChange(call)) {
        const answer = new Promise((resolve) => {
          const answered = () => {
            engine.off("data", answered).off("close", answered);
            resolve(unanswered.delete(engine));
          };
          engine.on("data", answered).on("close", answered);
        });
        unanswered.set(engine, answer);
      }
      onCall(call);
    });
  }).listen(path);
  await once(server, "listening");
  t.after(() => {
    for (const side of open) side.destroy();
    server.close();
  });

  const start = (args, variables) =>
    p.start(args, { ...variables, DOCKER_HOST: `unix://${path}`, DOCKER_CONTEXT: undefined });

  return {
    /**
     * Kills the command at its `count`th call after it has printed `from`. The call itself still reaches the engine.
     * By default reads are not `counted`: a kill at a read leaves the same state as one at the change before it.
     * Resolves with the command's result and that `call`, if it came to it, once the engine has made every change.
     */
    async kill(count, args, { variables, from, counted = isChange } = {}) {
      const command = start(args, variables);
      let [seen, counting] = [0, !from];
      let last;
      command.child.stdout.on("data", (text) => {
        counting ||= from.test(text);
      });
      onCall = (call) => {
        if (!counting || !counted(call) || ++seen !== count) return;
        command.signal("SIGKILL");
        last = call;
      };
      const result = await command.done;
      await Promise.all(unanswered.values());
      return { ...result, call: last };
    },

    /** Holds the command still after its first call that matches, for as long as `meanwhile` takes. */
    async holdAt(pattern, args, variables, meanwhile) {
      const command = start(args, variables);
      const held = new Promise((resolve) => {
        onCall = (call) => {
          if (!pattern.test(call)) return;
          onCall = () => {};
          resolve(command.signal("SIGSTOP"));
        };
      });
      await Promise.race([held, command.done]);
      await Promise.all(unanswered.values());
      await meanwhile(command).finally(() => command.signal("SIGCONT"));
      return command.done;
    },

    /** Answers every call that matches with an error, and keeps it from the engine. */
    async refuse(pattern, args) {
      refused = pattern;
      const result = await start(args).done;
      refused = undefined;
      return result;
    },

    /** Ends every event stream of the command from its `count`th change on. `watch` sees each call and the command. */
    cutEvents(count, args, watch = () => {}) {
      const command = start(args);
      let seen = 0;
      onCall = (call) => {
        if (isChange(call)) seen++;
        if (seen >= count) {
          for (const stream of eventStreams) stream.destroy();
          eventStreams.clear();
        }
        watch(call, command);
      };
      return command.done;
    },
  };
}

/** Gives a function that runs a command up to its `count`th call, and resolves with that call if it came to it. */
export async function callKiller(t, p, everyCall) {
  const { kill } = await faultProxy(t, p);
  const counted = everyCall ? () => true : isChange;
  return async (count, args, variables, from) => (await kill(count, args, { variables, from, counted })).call;
}

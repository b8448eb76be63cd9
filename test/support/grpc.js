import { promisify } from "node:util";
import { buildSync } from "esbuild";
import grpcApp from "./grpc-app.cjs";
import { ROOT } from "./project.js";

/** grpc-app.cjs as one file, for the lab's image. */
export const grpcServer = () =>
  buildSync({
    entryPoints: [`${ROOT}/test/support/grpc-app.cjs`],
    bundle: true,
    platform: "node",
    minify: true,
    write: false,
  }).outputFiles[0].text;

/** Calls of 50 ms on one connection, four at a time, until `stop()`. */
export function grpcLoad(t, port) {
  const client = grpcApp.connect(port);
  const call = promisify(client.version.bind(client));
  const tally = { sent: 0, errors: {}, answers: {} };
  let stopped = false;
  const calling = Array.from({ length: 4 }, async () => {
    while (!stopped) {
      const [counts, key] = await call("50").then(
        (version) => [tally.answers, version],
        ({ message }) => [tally.errors, message],
      );
      counts[key] = (counts[key] ?? 0) + 1;
      tally.sent++;
    }
  });
  const stop = async () => {
    stopped = true;
    await Promise.all(calling);
    client.close();
    return tally;
  };
  t.after(stop);
  return { tally, call, stop };
}

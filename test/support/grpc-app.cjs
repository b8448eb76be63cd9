// A gRPC service of one call, which takes as many milliseconds as it is told and answers with VERSION.
// As a program it serves on port 8080, and exits at once on SIGTERM.
const grpc = require("@grpc/grpc-js");

const [requestSerialize, requestDeserialize] = [(text) => Buffer.from(text), String];
const codec = {
  requestSerialize,
  requestDeserialize,
  responseSerialize: requestSerialize,
  responseDeserialize: String,
};
const service = { version: { path: "/test.App/Version", ...codec } };
const Client = grpc.makeClientConstructor(service, "App");

/** One connection, on which no call is ever tried again. */
exports.connect = (port) =>
  new Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), {
    "grpc.enable_retries": 0,
    "grpc.enable_http_proxy": 0,
  });

if (process.env.SERVE_GRPC) {
  const server = new grpc.Server();
  server.addService(service, {
    version: ({ request }, answer) => setTimeout(answer, Number(request), null, process.env.VERSION),
  });
  // The bytes of grpc.health.v1's messages. What it knows is SERVING unless it is BROKEN.
  server.addService(
    { check: { path: "/grpc.health.v1.Health/Check", ...codec, requestDeserialize: (bytes) => bytes } },
    {
      check: ({ request }, answer) =>
        request.length === 0 || String(request).endsWith("test.App")
          ? answer(null, [8, process.env.BROKEN ? 2 : 1])
          : answer({ code: grpc.status.NOT_FOUND }),
    },
  );
  server.bindAsync("0.0.0.0:8080", grpc.ServerCredentials.createInsecure(), () => {});
  process.on("SIGTERM", () => process.exit(0));
}

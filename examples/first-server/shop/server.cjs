const GREETING = "Welcome to the shop";

const server = require("node:http").createServer((_, response) => response.end(GREETING));
server.listen(8080);
process.on("SIGTERM", () => server.close());

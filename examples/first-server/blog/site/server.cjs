const page = require("node:fs").readFileSync(`${__dirname}/index.html`);

const server = require("node:http").createServer((_, response) => {
  response.setHeader("content-type", "text/html").end(page);
});
server.listen(8080);
process.on("SIGTERM", () => server.close());

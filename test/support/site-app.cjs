// A site for the tests of trials and canaries, on port 8080. It answers with its VERSION, and /health is always well.
//   /page  names its script, /app.VERSION.js, which no other version has
//   FAILS=N  each Nth request gets a 500       DROPS=N  each Nth gets no answer       SLOW_MS  time a request takes
// The version "hangs" answers nothing else.
// While /shared/outage exists, every version answers 500. While /shared/VERSION exists, that one does.
const { existsSync } = require("node:fs");
const { VERSION, FAILS, DROPS, SLOW_MS } = process.env;
let served = 0;
require("node:http")
  .createServer((request, response) => {
    const { url, socket } = request;
    if (url === "/health") return response.end();
    served++;
    if (VERSION === "hangs") return;
    if (served % Number(DROPS) === 0) return socket.destroy();
    if (served % Number(FAILS) === 0 || existsSync("/shared/outage") || existsSync(`/shared/${VERSION}`)) {
      console.log(`${VERSION} cannot answer, password=${process.env.DB_PASSWORD}`);
      return response.writeHead(500).end();
    }
    if (url === "/page") return response.writeHead(200, { "content-type": "text/html" }).end(`/app.${VERSION}.js`);
    if (url !== "/" && url !== `/app.${VERSION}.js`) return response.writeHead(404).end(void console.log(`no ${url}`));
    request
      .resume()
      .on("end", () => (Number(SLOW_MS) ? setTimeout(() => response.end(VERSION), SLOW_MS) : response.end(VERSION)));
  })
  .listen(8080);
process.on("SIGTERM", () => process.exit(0));

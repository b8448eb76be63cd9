// An app for the gateway's tests, on port 8080. It logs each request's path, and answers with its VERSION, but for:
//   /headers  its request's headers      /upload  the size of the body      /drop  hangs up with no answer
//   /hold     "begun", then "ended" once /finish is called      /wait  nothing until then      an upgrade: echoes
//   /name     its host name              /cookies  sets four of 4 kB     …?url  the path that it was asked for
// While /tmp/sick exists, it answers 503. HOST is where it listens. It closes a connection that has been idle for
// IDLE_MS, and with no warning one that has had PER_CONNECTION requests. Each EVERYth response announces a close.
const { VERSION, HOST, IDLE_MS, PER_CONNECTION, EVERY } = process.env;
let served = 0;
const held = [];
require("node:http")
  .createServer({ maxHeaderSize: 1e6 }, (request, response) => {
    const { url, socket } = request;
    if (url !== "/" && url !== "/health") console.log(url.slice(0, 20));
    if (++served % Number(EVERY) === 0) response.setHeader("connection", "close");
    clearTimeout(socket.idle);
    socket.served = (socket.served ?? 0) + 1;
    response.on("finish", () => {
      if (socket.served === Number(PER_CONNECTION)) socket.destroy(void console.log("a hundredth request"));
      else if (IDLE_MS) socket.idle = setTimeout(() => socket.destroy(), Number(IDLE_MS));
    });
    if (require("node:fs").existsSync("/tmp/sick")) return response.writeHead(503).end();
    if (url.startsWith("/drop")) return socket.destroy();
    if (url === "/hold") return held.push(response) && response.write("begun ");
    if (url === "/wait") return held.push(response);
    if (url === "/finish") for (const waiting of held.splice(0)) waiting.end("ended");
    if (url === "/cookies")
      response.setHeader(
        "set-cookie",
        [..."abcd"].map((name) => `${name}=${"x".repeat(4000)}`),
      );
    let size = 0;
    request.on("data", (chunk) => {
      size += chunk.length;
    });
    request.on("end", () => {
      const answers = {
        "/headers": JSON.stringify(request.headers),
        "/upload": String(size),
        "/name": process.env.HOSTNAME,
      };
      response.end(url.endsWith("?url") ? url : (answers[url] ?? VERSION));
    });
  })
  .on("upgrade", (request, socket) => {
    const key = `${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
    const accept = require("node:crypto").createHash("sha1").update(key).digest("base64");
    socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n");
    socket.write(`Sec-WebSocket-Accept: ${accept}\r\n\r\n`);
    socket.on("error", () => {}).pipe(socket);
  })
  .listen(8080, HOST || undefined);
process.on("SIGTERM", () => process.exit(0));

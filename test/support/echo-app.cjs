// An app for the gateway's tests, on port 8080. It logs each request's path.
//   /headers  its request's headers      /upload  the size of the body      /drop  hangs up with no answer
//   /hold     "begun", then "ended" once /finish is called       an upgrade: echoes      otherwise: its VERSION
const held = [];
require("node:http")
  .createServer((request, response) => {
    if (request.url !== "/") console.log(request.url);
    if (request.url === "/drop") return request.socket.destroy();
    if (request.url === "/hold") return held.push(response) && response.write("begun ");
    if (request.url === "/finish") for (const waiting of held.splice(0)) waiting.end("ended");
    let size = 0;
    request.on("data", (chunk) => {
      size += chunk.length;
    });
    request.on("end", () => {
      const answers = { "/headers": JSON.stringify(request.headers), "/upload": String(size) };
      response.end(answers[request.url] ?? process.env.VERSION);
    });
  })
  .on("upgrade", (request, socket) => {
    const key = `${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
    const accept = require("node:crypto").createHash("sha1").update(key).digest("base64");
    socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n");
    socket.write(`Sec-WebSocket-Accept: ${accept}\r\n\r\n`);
    socket.on("error", () => {}).pipe(socket);
  })
  .listen(8080);
process.on("SIGTERM", () => process.exit(0));

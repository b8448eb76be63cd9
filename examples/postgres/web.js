// GET answers with the app's version. POST stores its body as a note, and answers with the note's ID once that is done.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { query } from "./database.js";

const { version } = JSON.parse(readFileSync("package.json", "utf8"));

async function store(body) {
  const id = randomUUID();
  await query("INSERT INTO notes (id, body) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING", [id, body]);
  return id;
}

createServer(async (request, response) => {
  try {
    response.end(request.method === "POST" ? await store(await text(request)) : version);
  } catch (error) {
    console.error(error.message);
    response.writeHead(503).end();
  }
}).listen(8080);

// The gateway lets requests finish before this comes.
process.on("SIGTERM", () => process.exit(0));

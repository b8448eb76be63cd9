import { writeSync } from "node:fs";
import { METADATA, METADATA_COMMAND } from "./plugin/metadata.ts";

// Docker asks for this before every command of ours and for its own help, so nothing else is loaded for it.
if (process.argv[2] === METADATA_COMMAND) writeSync(1, `${JSON.stringify(METADATA)}\n`);
else import("./program.ts").then(({ main }) => main(process.argv.slice(2)));

#!/usr/bin/env node
import { METADATA } from "./metadata.ts";

// Docker asks for this before every command of ours and for its own help, so nothing else is loaded for it.
if (process.argv[2] === "docker-cli-plugin-metadata") console.log(JSON.stringify(METADATA));
else import("./program.ts").then(({ main }) => main(process.argv.slice(2)));

import manifest from "../../../package.json" with { type: "json" };

export const METADATA_COMMAND = "docker-cli-plugin-metadata";

export const METADATA = {
  SchemaVersion: "0.1.0",
  Vendor: "The docker-orchestrate maintainers",
  Version: manifest.version,
  ShortDescription: "Rolling updates, history and undo for Compose projects",
} as const;

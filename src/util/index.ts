export * from "./clock.ts";
export * from "./counts.ts";
export * from "./data.ts";
export * from "./duration.ts";
export * from "./errors.ts";
export * from "./go-template.ts";
export * from "./subnets.ts";
export * from "./yaml-documents.ts";

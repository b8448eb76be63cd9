import type { Resources, ServiceDefinition } from "#model";
import { hider, PLAIN_WORD } from "./sensitive.ts";

/** Begins a message that passes Compose's own on. */
export const FROM_COMPOSE = "Compose: ";
/** Where a message of ours has another program's words: in quotes, after that lead, or on the lines below. */
const QUOTATION = new RegExp(String.raw`"[^"\n]*"|(?<=${FROM_COMPOSE}|:\n).*`, "gs");

type Hide = (text: string) => string;

/** What a service's messages and commands call things by. */
export const namesIn = (name: string, definition: ServiceDefinition, resources: Resources): string[] => [
  name,
  definition.image ?? "",
  definition.container_name ?? "",
  ...[resources.networks, resources.volumes, resources.configs, resources.secrets].flatMap((section) =>
    Object.entries(section ?? {}).flatMap(([key, resource]) => [key, resource?.name ?? ""]),
  ),
];

/** The secrets that one command has come to know, and text without them. */
export class Concealer {
  private readonly values = new Set<string>();
  private readonly names = new Set<string>();
  private readonly unread: (() => readonly string[])[] = [];
  private hiders?: { readonly all: Hide; readonly unmistakable: Hide };

  /** `find` is called only once there is text to show. */
  add(find: () => readonly string[]): void {
    this.unread.push(find);
    this.hiders = undefined;
  }

  /** Our own messages keep these whole, also where a secret happens to be part of one. */
  spare(names: readonly string[]): void {
    for (const name of names) this.names.add(name);
    this.hiders = undefined;
  }

  /** For what a container, a hook, a build or the engine wrote. */
  readonly foreign: Hide = (text) => this.current().all(text);

  /** For a message of ours, which may quote another program. */
  readonly own: Hide = (text) => this.current().unmistakable(text.replace(QUOTATION, this.foreign));

  private current(): NonNullable<Concealer["hiders"]> {
    if (this.hiders) return this.hiders;
    for (const value of this.unread.splice(0).flatMap((find) => find())) this.values.add(value);
    const names = [...this.names].join("\0");
    const unmistakable = [...this.values].filter((value) => !PLAIN_WORD.test(value) && !names.includes(value.trim()));
    this.hiders = { all: hider(this.values), unmistakable: hider(unmistakable) };
    return this.hiders;
  }
}

import type { Manifest } from "#model";
import { isRecord } from "#util";
import { type Fault, Faults } from "./faults.ts";

export type Key = string | number;

export interface Trail {
  readonly path: RegExp;
  readonly value: string;
}

/** What the places of one file share. */
export interface SourceFile {
  readonly file: string;
  /** The line of each entry of each map and list. */
  readonly lines: WeakMap<object, ReadonlyMap<Key, number>>;
  /** The file and line of each ignored thing, by its description. */
  readonly ignored: Map<string, string[]>;
}

/** A spot in a manifest, for errors and notes to point at. */
export class Place {
  constructor(
    private readonly source: SourceFile,
    readonly value: unknown,
    private readonly line?: number,
    private readonly path: string = "",
  ) {}

  /** For a manifest that came from no file. */
  static of(value: unknown, name: string): Place {
    return new Place({ file: name, lines: new WeakMap(), ignored: new Map() }, value);
  }

  /** An absent entry has the line of the nearest one around it. */
  in(...[key, ...rest]: readonly Key[]): Place {
    if (key === undefined) return this;
    const holder = typeof this.value === "object" && this.value !== null ? this.value : {};
    const step = typeof key === "number" ? `[${key}]` : `${this.path && "."}${key}`;
    const value = Object.hasOwn(holder, key) ? Reflect.get(holder, key) : undefined;
    const line = this.source.lines.get(holder)?.get(key) ?? this.line;
    return new Place(this.source, value, line, this.path + step).in(...rest);
  }

  /** The first place inside this one whose path ends as `trail` does, and that holds its value. */
  find(trail: Trail): Place {
    const search = (at: Place): Place | undefined => {
      if (at.value === trail.value && trail.path.test(at.path)) return at;
      const keys = Array.isArray(at.value) ? [...at.value.keys()] : isRecord(at.value) ? Object.keys(at.value) : [];
      return keys.reduce<Place | undefined>((found, key) => found ?? search(at.in(key)), undefined);
    };
    return search(this) ?? this;
  }

  get where(): string {
    return this.line ? `${this.source.file}:${this.line}` : this.source.file;
  }

  refuse(complaint: string, hint?: string): never {
    throw new Faults([this.fault(complaint, hint)]);
  }

  /** Refuses a field that the rest of the manifest makes sense without, so that the rest is checked too. */
  refuseField(complaint: string): never {
    throw new Faults([this.fault(complaint)], { value: undefined });
  }

  fault(complaint: string, hint?: string): Fault {
    return { message: `${this.where}: ${this.path || "the document"} ${complaint}`, hint, path: this.path };
  }

  ignore(what: string): void {
    const { ignored } = this.source;
    if (!ignored.get(what)?.push(this.where)) ignored.set(what, [this.where]);
  }
}

export interface Located<T extends Manifest = Manifest> {
  readonly manifest: T;
  readonly at: Place;
}

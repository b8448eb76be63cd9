// What `expose` is given, and what it plans.

import type { ComposeModel, Environment } from "#model";
import type { Mode } from "../gateway/configuration.ts";

export interface ExposeOptions {
  readonly image?: string;
  /** From --port. One with no `published` is for other containers only. */
  readonly ports?: readonly { readonly target: number; readonly published?: string }[];
  /** What the replicas were found to speak, by target port. */
  readonly modes?: Readonly<Record<number, Mode>>;
  /** What the user says that the ports speak. */
  readonly mode?: Mode;
  readonly probe?: string;
  readonly sticky?: boolean | string;
  readonly trustedProxies?: readonly string[];
  /** A file, from the project's folder. */
  readonly certificate?: string;
  readonly domains?: readonly string[];
  readonly acmeServer?: string;
  readonly acmeEmail?: string;
  /** A file, from the project's folder. */
  readonly acmeRoot?: string;
  /** Overwrite a generated file that has been edited. */
  readonly force?: boolean;
}

export interface UserFile {
  readonly path: string;
  readonly text: string;
}

/** The configuration of a service of the project, or of another project's proxy that shares a network with ours. */
export interface Configuration {
  readonly name: string;
  readonly text: string;
  readonly proxy?: string;
  readonly foreign?: boolean;
}

export interface ExposeInput {
  /** With the service's profiles enabled. */
  readonly model: ComposeModel;
  /** In the order in which Compose merges them, with absolute paths. */
  readonly files: readonly UserFile[];
  /** The text of the gateway's file, if it exists. */
  readonly generated?: string;
  readonly directory: string;
  readonly service: string;
  /** The project runs on a Swarm, where each node gets a gateway. */
  readonly swarm?: boolean;
  readonly options?: ExposeOptions;
  /** The TCP ports that the service's image exposes. With no port label, Traefik takes the lowest. */
  readonly imagePorts?: readonly number[];
  /** Those that its Dockerfile exposes. */
  readonly builtPorts?: readonly number[];
  /** The command of the image's own health check. */
  readonly imageCheck?: readonly string[];
  readonly imageEnvironment?: Environment;
  readonly configurations?: readonly Configuration[];
  readonly secrets?: readonly string[];
}

export interface FileChange {
  readonly path: string;
  /** Undefined for a file that must not exist yet. */
  readonly before: string | undefined;
  readonly after: string;
}

export type ExposePlan =
  | {
      readonly kind: "edit";
      /** The generated file comes last. */
      readonly files: readonly FileChange[];
      readonly notes: readonly string[];
      /** Of the user's own files. */
      readonly diff: string;
    }
  | { readonly kind: "already-exposed"; readonly gateway: string; readonly notes: readonly string[] }
  /** Find out what these ports speak, and plan again. */
  | { readonly kind: "needs-mode"; readonly targets: readonly number[] }
  | { readonly kind: "by-hand"; readonly reason: string; readonly paste: string; readonly notes: readonly string[] };

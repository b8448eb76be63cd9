// Where a service keeps its data, and which files of the host it reads.

import posix from "node:path/posix";
import { mapValues } from "#util";
import { type FileReference, filePath, type ServiceDefinition } from "./definition.ts";
import { type Objects, objectKey } from "./pod.ts";
import { holdsDatabase, type ImageDefaults, programOf } from "./programs.ts";
import type { Mount } from "./replica.ts";
import { hasPods, podOf, type Workload } from "./workload.ts";

const trimmed = (path: string | undefined): string => path?.replace(/(.)\/+$/, "$1") ?? "";

/** Whether what the workload mounts at that path came with `--send`, and so is no path of the host. */
export const isSent = ({ sent }: Workload, path: string): boolean =>
  Boolean(sent?.some(({ target }) => trimmed(target) === trimmed(path)));

/** `change` keeps a name from coming back after its volume was removed. */
export const sentVolumeName = (project: string, digest: string, change: number): string =>
  `${project}_sent_${digest.slice(0, 12)}_${change}`;

export const isSentVolume = ({ type, source }: Mount): boolean =>
  type === "volume" && /_sent_[\da-f]{12}_\d+$/.test(source);

export const sentDigests = ({ sent = [] }: Pick<Workload, "sent">): Record<string, string> =>
  Object.fromEntries(sent.map(({ target, digest }) => [target, digest]));

/** The paths at which each container gets a volume of its own. */
export function anonymousPaths(definition: ServiceDefinition, imageVolumes: readonly string[]): string[] {
  const mounts = definition.volumes ?? [];
  const covered = [...mounts.map((mount) => mount.target), ...(definition.tmpfs ?? []).map((t) => t.split(":")[0])];
  return [
    ...mounts.filter((mount) => mount.type === "volume" && !mount.source).map((mount) => trimmed(mount.target)),
    ...imageVolumes.map(trimmed).filter((path) => !covered.map(trimmed).includes(path)),
  ];
}

/** The anonymous volumes that pass from a replica to its successor. A pod's do not. */
export const carriedPaths = (workload: Workload, imageVolumes: readonly string[]): string[] =>
  podOf(workload) ? [] : anonymousPaths(workload.definition, imageVolumes);

export interface DeclaredMount extends Mount {
  /** How a message names it. */
  readonly title: string;
  /** Each replica has a volume of its own there. This is the first one's. */
  readonly perReplica?: boolean;
}

const claimTemplatesOf = (workload: Workload): { readonly claim: string; readonly template: object }[] =>
  Object.values(podOf(workload)?.volumes ?? {}).flatMap((volume) =>
    volume.kind === "claim" && volume.template ? { claim: volume.claim, template: volume.template } : [],
  );

export const hasClaimTemplates = (workload: Workload): boolean => claimTemplatesOf(workload).length > 0;

/** The workload as the replica of that number runs it: with that ordinal's claims in place of the first one's. */
export function inSlot<W extends Workload>(workload: W, number: number): W {
  const own = claimTemplatesOf(workload).map(({ claim }) => claim);
  if (!hasPods(workload) || own.length === 0) return workload;
  const renamed = (name: string, claim: string = name): string =>
    own.includes(claim) ? name.replace(/0$/, String(number - 1)) : name;
  const mounting = <D extends ServiceDefinition>(definition: D): D => ({
    ...definition,
    volumes: definition.volumes?.map((mount) => ({ ...mount, source: mount.source && renamed(mount.source) })),
  });
  const { pod, resources } = workload;
  const volumes = Object.entries(resources.volumes ?? {}).map(([claim, { name }]) => [
    renamed(claim),
    { name: renamed(name, claim) },
  ]);
  return {
    ...workload,
    definition: mounting(workload.definition),
    resources: { ...resources, volumes: Object.fromEntries(volumes) },
    pod: {
      ...pod,
      containers: pod.containers.map((container) => ({ ...container, definition: mounting(container.definition) })),
      volumes: mapValues(pod.volumes, (one) => (one.kind === "claim" ? { ...one, claim: renamed(one.claim) } : one)),
    },
  };
}

/** The goal once for each replica that has volumes of its own, or else as it is. */
export const bySlot = <G extends Usage>(goal: G): G[] =>
  hasClaimTemplates(goal.workload)
    ? Array.from({ length: Math.max(1, goal.count) }, (_, index) => ({
        ...goal,
        workload: inSlot(goal.workload, index + 1),
      }))
    : [goal];

/** The claims that the goals' templates stand for. */
export const templatedClaims = (goals: readonly Usage[], created: string): Objects =>
  Object.fromEntries(
    goals
      .filter(({ count }) => count > 0)
      .flatMap(bySlot)
      .flatMap(({ workload }) => claimTemplatesOf(workload))
      .map(({ claim, template }) => {
        const head = { apiVersion: "v1", kind: "PersistentVolumeClaim", values: {}, created };
        const metadata = { ...Reflect.get(template, "metadata"), name: claim };
        return [objectKey(head.kind, claim), { ...template, ...head, metadata }];
      }),
  );

/** The named volumes and bind mounts of all the workload's containers, with the engine's names for the volumes. */
export function declaredMounts(workload: Workload): DeclaredMount[] {
  const { definition, resources } = workload;
  const pod = podOf(workload);
  const definitions = pod?.containers.map((container) => container.definition) ?? [definition];
  return definitions
    .flatMap(({ volumes = [] }) => volumes)
    .flatMap(({ type, source, target, read_only, volume }): DeclaredMount[] => {
      if (!source || (type !== "volume" && type !== "bind") || isSent(workload, target)) return [];
      const base = { type, target: trimmed(target), writable: !read_only };
      if (type === "bind")
        return [
          { ...base, source: trimmed(source), title: pod ? `the hostPath ${source}` : `the bind mount at ${target}` },
        ];
      const name = resources.volumes?.[source]?.name ?? source;
      return [
        {
          ...base,
          source: name,
          title: `the ${pod ? "claim" : "volume"} ${source}`,
          subpath: volume?.subpath || undefined,
          ...(claimTemplatesOf(workload).some(({ claim }) => claim === source) && { perReplica: true }),
        },
      ];
    });
}

export interface FileMount extends DeclaredMount {
  readonly kind: "config" | "secret";
  readonly reference: FileReference;
}

/** The configs and secrets that are files of the host, and so are mounted. */
export function fileMounts(workload: Workload): FileMount[] {
  const { definition, resources } = workload;
  return (["config", "secret"] as const).flatMap((kind) =>
    (definition[`${kind}s`] ?? []).flatMap((reference) => {
      const key = reference.source;
      const source = resources[`${kind}s`]?.[key]?.file;
      const target = filePath(kind, reference);
      if (!source || isSent(workload, target)) return [];
      return { type: "bind", source, target, writable: false, title: `${kind} ${key}`, kind, reference };
    }),
  );
}

/** Where each volume or folder really is, by its source. `absent` is set where this machine can tell. */
export type Places = Readonly<Record<string, { readonly path: string; readonly absent?: boolean }>>;

export const samePlace = (places: Places | undefined, a: string, b: string): boolean =>
  a === b || (places?.[a]?.path ?? a) === (places?.[b]?.path ?? b);

/** The path within the mount's volume or folder of a folder of the container. It begins with `..` if that is outside. */
export const pathWithin = ({ target, subpath = "" }: Mount, folder: string = target): string =>
  posix.join(subpath, posix.relative(target, posix.resolve("/", folder)));

/** Where a folder of the container really is, so that two containers' folders can be compared. */
export const locate = (places: Places | undefined, mount: Mount, folder?: string): string =>
  posix.join(places?.[mount.source]?.path ?? mount.source, pathWithin(mount, folder));

/** One of the two paths is the other, or lies in it. */
export const overlap = (a: string, b: string): boolean => `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);

export const isSocket = ({ type, source }: Mount): boolean => type === "bind" && /\.sock(et)?$/.test(source);

/** The host's own, which many containers mount and none keeps data in. */
export const isSystemPath = ({ type, source }: Mount): boolean =>
  type === "bind" &&
  /^\/((dev|proc|sys|run|var\/run|lib\/modules)(\/.*)?|etc\/(localtime|timezone)|tmp|var\/log)?$/.test(source);

/** People leave `:ro` off such files, and nothing writes to them all the same. */
export const isConfiguration = ({ type, target }: Mount): boolean =>
  type === "bind" &&
  /\.(conf|cnf|cfg|ini|ya?ml|toml|properties|env|sql|sh|pem|crt|key|template|py|rb|php|lua|[cm]?js|ts|exs|hcl|vcl|html|css)$|\/(Caddyfile|conf\.d|docker-entrypoint-initdb\.d)$/.test(
    target,
  );

/** Whether two containers that both have the mount could harm each other's data. */
export const isData = (mount: Mount): boolean =>
  mount.writable &&
  ["volume", "bind"].includes(mount.type) &&
  !isSocket(mount) &&
  !isSystemPath(mount) &&
  !isConfiguration(mount);

/** What is known of a service's replicas, beyond its definition. */
export interface Usage {
  readonly workload: Workload;
  readonly count: number;
  /** The volumes and folders that another service of the same program already writes to beside it. */
  readonly shared?: readonly string[];
  /** Where the target knows them. */
  readonly imageDefaults?: ImageDefaults;
}

export interface PrivateData {
  readonly title: string;
  readonly database: boolean;
}

/** The data that one container has to itself, if there is any. What is in a pod's emptyDir is not kept. */
export function privateData(
  { workload, count, shared = [], imageDefaults }: Usage,
  imageVolumes: readonly string[],
): PrivateData | undefined {
  const { definition } = workload;
  const anonymous = carriedPaths(workload, imageVolumes).map((target) => ({
    target,
    title: `the anonymous volume at ${target}`,
  }));
  // Several replicas share their volumes already.
  const named = declaredMounts(workload).filter(
    (mount) => (count <= 1 || mount.perReplica) && mount.writable && !isSocket(mount) && !shared.includes(mount.source),
  );
  const all = [...anonymous, ...named].map(({ title, target }) => ({
    title,
    database: holdsDatabase(programOf(workload, imageDefaults), target),
  }));
  const from = count > 1 ? undefined : definition.volumes_from?.find((entry) => !entry.endsWith(":ro"));
  return (
    all.find(({ database }) => database) ??
    all[0] ??
    (from ? { title: `the volumes of ${from}`, database: false } : undefined)
  );
}

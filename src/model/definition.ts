import { nanoseconds } from "#util";
import type { Healthcheck } from "./engine-api.ts";

/** A Compose model as `docker compose config` prints it, with `$$` turned back into `$`. Only keys we read are named. */
export interface ComposeModel extends Resources {
  readonly name: string;
  readonly services: Readonly<Record<string, ServiceDefinition>>;
  readonly [key: string]: unknown;
}

export interface Resources {
  readonly networks?: Readonly<Record<string, NetworkDefinition>>;
  readonly volumes?: Readonly<Record<string, VolumeDefinition>>;
  readonly configs?: Readonly<Record<string, FileDefinition>>;
  readonly secrets?: Readonly<Record<string, FileDefinition>>;
}

export type Labels = Readonly<Record<string, string>>;
export type Environment = Readonly<Record<string, string | null>>;

export interface ServiceDefinition {
  readonly image?: string;
  readonly build?: BuildDefinition;
  readonly command?: readonly string[] | null;
  readonly entrypoint?: readonly string[] | null;
  readonly working_dir?: string;
  readonly user?: string;
  readonly group_add?: readonly (string | number)[];
  readonly init?: boolean;
  readonly tty?: boolean;
  readonly stdin_open?: boolean;
  readonly privileged?: boolean;
  readonly cap_add?: readonly string[];
  readonly cap_drop?: readonly string[];
  readonly security_opt?: readonly string[];
  readonly sysctls?: Labels;
  readonly oom_score_adj?: number;
  readonly dns?: readonly string[];
  readonly dns_search?: readonly string[];
  readonly dns_opt?: readonly string[];
  readonly extra_hosts?: readonly string[];
  readonly stop_signal?: string;
  readonly cpu_shares?: number;
  readonly mem_limit?: number | string;
  readonly memswap_limit?: number | string;
  readonly mem_reservation?: number | string;
  readonly ulimits?: Readonly<Record<string, number | { readonly soft: number; readonly hard: number }>>;
  readonly logging?: { readonly driver?: string; readonly options?: Labels };
  readonly pull_policy?: string;
  readonly platform?: string;
  readonly container_name?: string;
  readonly hostname?: string;
  readonly domainname?: string;
  readonly restart?: string;
  readonly read_only?: boolean;
  readonly scale?: number;
  readonly environment?: Environment;
  readonly labels?: Labels;
  readonly ports?: readonly PortDefinition[];
  readonly volumes?: readonly MountDefinition[];
  readonly volumes_from?: readonly string[];
  readonly tmpfs?: readonly string[];
  readonly networks?: Readonly<Record<string, AttachmentDefinition | null>>;
  readonly network_mode?: string;
  readonly mac_address?: string;
  readonly ipc?: string;
  readonly pid?: string;
  readonly links?: readonly string[];
  readonly depends_on?: Readonly<Record<string, Dependency>>;
  readonly configs?: readonly FileReference[];
  readonly secrets?: readonly FileReference[];
  readonly healthcheck?: HealthcheckDefinition;
  readonly stop_grace_period?: string;
  readonly pre_start?: readonly ContainerHook[];
  readonly post_start?: readonly ContainerHook[];
  readonly pre_stop?: readonly ContainerHook[];
  readonly use_api_socket?: boolean;
  readonly deploy?: DeployDefinition;
  readonly [key: string]: unknown;
}

export interface BuildDefinition {
  readonly context?: string;
  readonly args?: Environment;
  readonly [key: string]: unknown;
}

interface Amounts {
  readonly cpus?: number | string;
  readonly memory?: number | string;
  readonly pids?: number;
  readonly generic_resources?: readonly { readonly discrete_resource_spec: { kind: string; value: number } }[];
}

export interface DeployDefinition {
  readonly mode?: string;
  readonly labels?: Labels;
  readonly endpoint_mode?: string;
  readonly resources?: { readonly limits?: Amounts; readonly reservations?: Amounts };
  readonly restart_policy?: { condition?: string; delay?: string; max_attempts?: number; window?: string };
  readonly placement?: {
    readonly constraints?: readonly string[];
    readonly preferences?: readonly { readonly spread: string }[];
    readonly max_replicas_per_node?: number;
  };
  readonly replicas?: number;
  readonly update_config?: UpdateDefinition;
  readonly rollback_config?: UpdateDefinition;
  readonly [key: string]: unknown;
}

export interface UpdateDefinition {
  readonly parallelism?: number;
  readonly delay?: string;
  readonly monitor?: string;
  readonly order?: string;
  readonly failure_action?: string;
  readonly max_failure_ratio?: number;
  readonly [key: string]: unknown;
}

export interface PortDefinition {
  readonly target: number;
  /** A port, or a range from which the engine picks one. */
  readonly published?: string;
  readonly host_ip?: string;
  readonly protocol?: string;
  readonly mode?: string;
}

export interface MountDefinition {
  readonly type: string;
  readonly source?: string;
  readonly target: string;
  readonly read_only?: boolean;
  readonly volume?: { readonly nocopy?: boolean; readonly subpath?: string };
  readonly bind?: { readonly propagation?: string; readonly create_host_path?: boolean };
  readonly tmpfs?: { readonly size?: string | number; readonly mode?: number };
  readonly [key: string]: unknown;
}

export interface AttachmentDefinition {
  readonly aliases?: readonly string[];
  readonly driver_opts?: Labels;
  readonly ipv4_address?: string;
  readonly ipv6_address?: string;
  readonly mac_address?: string;
  readonly [key: string]: unknown;
}

export interface Dependency {
  readonly condition: "service_started" | "service_healthy" | "service_completed_successfully";
  readonly restart?: boolean;
  readonly required?: boolean;
}

export interface FileReference {
  readonly source: string;
  readonly target?: string;
  readonly uid?: string;
  readonly gid?: string;
  readonly mode?: string | number;
}

export interface HealthcheckDefinition {
  readonly test?: readonly string[];
  readonly disable?: boolean;
  readonly retries?: number;
  readonly interval?: string;
  readonly timeout?: string;
  readonly start_period?: string;
  readonly start_interval?: string;
}

export interface ContainerHook {
  readonly command?: readonly string[];
  readonly image?: string;
  readonly user?: string;
  readonly privileged?: boolean;
  readonly working_dir?: string;
  readonly environment?: Environment;
}

export interface NetworkDefinition {
  readonly name: string;
  readonly external?: boolean;
  readonly driver?: string;
  readonly driver_opts?: Labels;
  readonly internal?: boolean;
  readonly attachable?: boolean;
  readonly enable_ipv4?: boolean;
  readonly enable_ipv6?: boolean;
  readonly labels?: Labels;
  readonly ipam?: {
    readonly driver?: string;
    readonly config?: readonly { readonly subnet?: string; readonly gateway?: string; readonly ip_range?: string }[];
  };
}

export interface VolumeDefinition {
  readonly name: string;
  readonly external?: boolean;
  readonly driver?: string;
  readonly driver_opts?: Labels;
  readonly labels?: Labels;
}

export interface FileDefinition {
  readonly name?: string;
  readonly external?: boolean;
  readonly file?: string;
  readonly content?: string;
  readonly labels?: Labels;
  readonly environment?: string;
}

export const environmentList = (environment: Environment | undefined): string[] =>
  Object.entries(environment ?? {}).flatMap(([key, value]) => (value === null ? [] : `${key}=${value}`));

export const parseEnvironment = (entries: readonly string[] | undefined): Record<string, string> =>
  Object.fromEntries((entries ?? []).map((entry) => [entry.split("=", 1)[0], entry.replace(/^[^=]*=?/, "")]));

export const healthcheckSpec = (check: HealthcheckDefinition): Healthcheck => ({
  Test: check.disable ? ["NONE"] : check.test,
  Interval: nanoseconds(check.interval),
  Timeout: nanoseconds(check.timeout),
  Retries: check.retries,
  StartPeriod: nanoseconds(check.start_period),
  StartInterval: nanoseconds(check.start_interval),
});

/** Where a config or secret is in the container. */
export const filePath = (kind: "config" | "secret", { source, target = source }: FileReference): string =>
  target.startsWith("/") ? target : `${kind === "secret" ? "/run/secrets" : ""}/${target}`;

export const fileMode = ({ mode = 0o444 }: FileReference): number =>
  typeof mode === "string" ? Number.parseInt(mode, 8) : mode;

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
  readonly build?: unknown;
  readonly pull_policy?: string;
  readonly platform?: string;
  readonly container_name?: string;
  readonly hostname?: string;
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

export interface DeployDefinition {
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
  readonly [key: string]: unknown;
}

export interface AttachmentDefinition {
  readonly aliases?: readonly string[];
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
  readonly [key: string]: unknown;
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
  readonly environment?: string;
}

export interface HostCommand {
  /** Its key in the file, such as `x-pre-stop-host-command`. */
  readonly key: string;
  readonly script: string;
  readonly detached: boolean;
}

/** Commands for the deployer's machine. They come from files there, and are never stored. */
export interface HostHooks {
  readonly preDeploy?: HostCommand;
  readonly postDeploy?: HostCommand;
  readonly healthcheck?: HostCommand;
  readonly preStop?: HostCommand;
  readonly postStop?: HostCommand;
}

export const HOOK_FIELDS = ["ContainerID", "ContainerShortID", "ContainerIP", "ProjectName", "ServiceName"] as const;
export const NAME_FIELDS = ["ProjectName", "ServiceName", "InstanceID"] as const;
export const DEFAULT_NAME_TEMPLATE = "{{.ProjectName}}-{{.ServiceName}}-{{.InstanceID}}";

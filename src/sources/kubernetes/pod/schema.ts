// Every field of a pod template: honoured, ignored or refused.
import type { Shape, Shaped } from "../shape.ts";
import {
  clusterOnly,
  flag,
  ignored,
  list,
  matching,
  numberOr,
  object,
  oneOf,
  quantity,
  refused,
  text,
  whole,
} from "../shape.ts";

export const dnsLabel = matching(
  /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/,
  "at most 63 lowercase letters, digits and hyphens, with no hyphen at either end",
);
export const objectName = matching(
  /^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/,
  "lowercase letters, digits, hyphens and dots, with a letter or digit at either end",
);
export const portNumber = whole(1, 65535);
export const portOrName = numberOr(
  portNumber,
  matching(/^(?=.*[a-z])[-a-z0-9]+$/, "a port's name, or a number without quotes"),
);

const texts = list(text);
export const absolutePath = matching(/^\//, "an absolute path");
const relativePath = matching(/^(?!\/|(.*\/)?\.\.(\/|$))/s, "a relative path without ..");
const fileMode = whole(0, 0o777);
const host = matching(/^[\w.:-]*$/, "a host name or address");

const handlers = {
  exec: object({ command: texts }, "command"),
  httpGet: object(
    {
      path: text,
      port: portOrName,
      host,
      scheme: oneOf(["HTTP", "HTTPS"]),
      httpHeaders: list(object({ name: matching(/^[\w-]+$/, "a header's name"), value: text }, "name", "value")),
    },
    "port",
  ),
  tcpSocket: object({ port: portOrName, host }, "port"),
};
const timing = {
  initialDelaySeconds: whole(),
  periodSeconds: whole(),
  timeoutSeconds: whole(),
  successThreshold: whole(),
  failureThreshold: whole(),
  terminationGracePeriodSeconds: ignored("a probe's terminationGracePeriodSeconds"),
};
const probe = object({
  ...handlers,
  ...timing,
  grpc: object({ port: portNumber, service: matching(/^[ -~]{0,120}$/, "at most 120 characters of ASCII") }, "port"),
});
const hook = object({ ...handlers, sleep: object({ seconds: whole() }, "seconds") });

const livenessProbe: Shape<unknown> = (at) => {
  at.ignore("livenessProbe, which is never run: a container is restarted when it exits, but not when it hangs");
  return probe(at);
};

const identity = {
  runAsUser: whole(),
  runAsGroup: whole(),
  runAsNonRoot: flag,
  seccompProfile: object(
    {
      type: oneOf(["RuntimeDefault", "Unconfined"], { Localhost: "there is no kubelet's folder of profiles" }),
      localhostProfile: text,
    },
    "type",
  ),
  appArmorProfile: object(
    { type: oneOf(["RuntimeDefault", "Unconfined", "Localhost"]), localhostProfile: text },
    "type",
  ),
  seLinuxOptions: object({ user: text, role: text, type: text, level: text }),
  windowsOptions: refused("only Linux containers are run"),
};

const reference = { name: objectName, optional: flag };
const keyReference = object({ ...reference, key: text }, "name", "key");
const variable = object(
  {
    name: matching(/^[ -<>-~]+$/, "printable ASCII without ="),
    value: text,
    valueFrom: object({
      configMapKeyRef: keyReference,
      secretKeyRef: keyReference,
      fieldRef: object({ apiVersion: text, fieldPath: text }, "fieldPath"),
      resourceFieldRef: object({ containerName: text, resource: text, divisor: quantity }, "resource"),
      fileKeyRef: refused("variables are not read from volumes"),
    }),
  },
  "name",
);

const AMOUNTS = { cpu: quantity, memory: quantity, ...clusterOnly("ephemeral-storage") };
const resourceAmounts: Shape<Shaped<typeof AMOUNTS, never>> = (at) => {
  const devices = Object.keys(at.value ?? {}).filter((key) => /\/|^hugepages-/.test(key));
  const others: object = Object.fromEntries(devices.map((key) => [key, refused("only cpu and memory are allotted")]));
  return object({ ...others, ...AMOUNTS })(at);
};

const container = object(
  {
    name: dnsLabel,
    image: matching(/^(?!.*\.\.)\w[\w./:@-]*$/, "an image reference"),
    imagePullPolicy: oneOf(["Always", "IfNotPresent", "Never"]),
    command: texts,
    args: texts,
    workingDir: absolutePath,
    env: list(variable),
    envFrom: list(
      object({ prefix: text, configMapRef: object(reference, "name"), secretRef: object(reference, "name") }),
    ),
    ports: list(
      object(
        {
          name: text,
          containerPort: portNumber,
          hostPort: whole(0, 65535),
          hostIP: host,
          protocol: oneOf(["TCP", "UDP", "SCTP"]),
        },
        "containerPort",
      ),
    ),
    resources: object({
      limits: resourceAmounts,
      requests: resourceAmounts,
      claims: refused("there are no devices to claim"),
    }),
    volumeMounts: list(
      object(
        {
          name: text,
          mountPath: matching(/./, "a path"),
          readOnly: flag,
          subPath: relativePath,
          subPathExpr: refused("use subPath", ""),
          mountPropagation: refused("mounts are private", "None"),
          recursiveReadOnly: refused("the engine decides that", "Disabled", "IfPossible"),
        },
        "name",
        "mountPath",
      ),
    ),
    volumeDevices: refused("a claim is a folder, not a block device"),
    readinessProbe: probe,
    startupProbe: probe,
    livenessProbe,
    lifecycle: object({ postStart: hook, preStop: hook, stopSignal: matching(/^SIG[A-Z0-9+-]+$/, "a signal's name") }),
    securityContext: object({
      ...identity,
      privileged: flag,
      readOnlyRootFilesystem: flag,
      allowPrivilegeEscalation: flag,
      capabilities: object({ add: texts, drop: texts }),
      procMount: refused("the engine masks /proc", "Default"),
    }),
    restartPolicy: oneOf(["Always"]),
    restartPolicyRules: refused("a container is always restarted"),
    stdin: flag,
    stdinOnce: refused("nothing attaches to a container", false),
    tty: flag,
    terminationMessagePath: ignored("terminationMessagePath", "/dev/termination-log"),
    terminationMessagePolicy: ignored("terminationMessagePolicy", "File"),
    ...clusterOnly("resizePolicy"),
  },
  "name",
  "image",
);

const projection = {
  items: list(object({ key: text, path: relativePath, mode: fileMode }, "key", "path")),
  defaultMode: fileMode,
  optional: flag,
};
const OTHER_VOLUMES = `projected downwardAPI ephemeral image csi nfs iscsi fc rbd cephfs glusterfs cinder gitRepo
  flexVolume flocker quobyte scaleIO storageos portworxVolume photonPersistentDisk vsphereVolume azureDisk azureFile
  awsElasticBlockStore gcePersistentDisk`.split(/\s+/);
const otherVolumes: object = Object.fromEntries(
  OTHER_VOLUMES.map((key) => [key, refused("a volume is an emptyDir, hostPath, configMap, secret or claim")]),
);
const volume = object(
  {
    ...otherVolumes,
    name: dnsLabel,
    emptyDir: object({ medium: oneOf(["", "Memory"]), sizeLimit: quantity }),
    hostPath: object(
      {
        path: absolutePath,
        type: oneOf(["", "DirectoryOrCreate", "Directory", "File", "Socket", "CharDevice", "BlockDevice"], {
          FileOrCreate: "the engine creates only folders, so make the file and use File",
        }),
      },
      "path",
    ),
    configMap: object({ ...projection, name: objectName }, "name"),
    secret: object({ ...projection, secretName: objectName }, "secretName"),
    persistentVolumeClaim: object({ claimName: objectName, readOnly: flag }, "claimName"),
  },
  "name",
);

export const podSpec = object(
  {
    containers: list(container),
    initContainers: list(container),
    volumes: list(volume),
    restartPolicy: oneOf(["Always", "OnFailure", "Never"]),
    terminationGracePeriodSeconds: whole(),
    securityContext: object({
      ...identity,
      fsGroup: whole(),
      supplementalGroups: list(whole()),
      supplementalGroupsPolicy: refused("the image's own groups always apply", "Merge"),
      sysctls: list(object({ name: text, value: text }, "name", "value")),
      ...clusterOnly("fsGroupChangePolicy", "seLinuxChangePolicy"),
    }),
    hostname: dnsLabel,
    subdomain: dnsLabel,
    hostAliases: list(object({ ip: host, hostnames: texts }, "ip")),
    hostNetwork: flag,
    hostPID: flag,
    hostIPC: flag,
    shareProcessNamespace: flag,
    dnsPolicy: oneOf(["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]),
    dnsConfig: object({
      nameservers: texts,
      searches: texts,
      options: list(object({ name: text, value: text }, "name")),
    }),
    os: object({ name: oneOf(["linux"], { windows: "only Linux containers are run" }) }),
    hostUsers: refused("a pod cannot have a user namespace of its own", true),
    runtimeClassName: refused("pods run in the engine's default runtime", ""),
    setHostnameAsFQDN: refused("a pod has no domain", false),
    hostnameOverride: refused("use hostname"),
    activeDeadlineSeconds: whole(1),
    ephemeralContainers: refused("they are not part of a template"),
    resourceClaims: refused("there are no devices to claim"),
    resources: refused("set the resources of each container"),
    schedulerName: ignored("schedulerName", "default-scheduler"),
    imagePullSecrets: ignored("imagePullSecrets: pulls use your `docker login`"),
    automountServiceAccountToken: ignored("automountServiceAccountToken", false),
    enableServiceLinks: ignored("enableServiceLinks: Services are found by name, not by variables", false),
    ...clusterOnly("affinity", "tolerations", "nodeSelector", "nodeName", "topologySpreadConstraints"),
    ...clusterOnly(
      "priority",
      "priorityClassName",
      "preemptionPolicy",
      "overhead",
      "readinessGates",
      "schedulingGates",
    ),
    ...clusterOnly("serviceAccount", "serviceAccountName"),
  },
  "containers",
);

export type PodSpec = ReturnType<typeof podSpec>;
export type ContainerSpec = ReturnType<typeof container>;
export type VolumeSpec = ReturnType<typeof volume>;
export type VariableSpec = ReturnType<typeof variable>;
export type ProbeSpec = ReturnType<typeof probe>;
export type HookSpec = ReturnType<typeof hook>;

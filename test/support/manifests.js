import { stringify } from "yaml";

export const object = (kind, name, rest) => ({ apiVersion: "v1", kind, metadata: { name }, ...rest });

/** `pod` adds to the pod's spec, and the rest of the options to the Deployment's. */
export function deployment(name, containers, { pod, labels = { app: name }, ...spec } = {}) {
  return object("Deployment", name, {
    apiVersion: "apps/v1",
    spec: {
      progressDeadlineSeconds: 90,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { containers: [containers].flat().map((container) => ({ name: "app", ...container })), ...pod },
      },
      ...spec,
    },
  });
}

export const service = (name, selector, ports, type) => object("Service", name, { spec: { type, selector, ports } });

/** Each rule is `[host, path, service, pathType]`, and a service is `NAME:PORT`, by number or name. */
export function ingress(name, rules, { annotations, defaultBackend, ...spec } = {}) {
  const backend = (text) => {
    const [name, port] = text.split(":");
    return { service: { name, port: Number(port) ? { number: Number(port) } : { name: port } } };
  };
  const ruleOf = ([host, path, to, pathType = "Prefix"]) => ({
    host,
    http: { paths: [{ path, pathType, backend: backend(to) }] },
  });
  return object("Ingress", name, {
    apiVersion: "networking.k8s.io/v1",
    metadata: { name, annotations },
    spec: { rules: rules.map(ruleOf), defaultBackend: defaultBackend && backend(defaultBackend), ...spec },
  });
}

export const tlsSecret = (name, { cert, key }) =>
  object("Secret", name, { type: "kubernetes.io/tls", stringData: { "tls.crt": cert, "tls.key": key } });

export const env = (variables) => Object.entries(variables).map(([name, value]) => ({ name, value }));

export const yaml = (...objects) =>
  objects.map((each) => stringify(each, { version: "1.1", aliasDuplicateObjects: false })).join("---\n");

const owner = (kind, apiVersion) => (name, containers, options) => {
  const { spec } = deployment(name, containers, options);
  return object(kind, name, { apiVersion, spec: { ...spec, progressDeadlineSeconds: undefined } });
};

export const daemonSet = owner("DaemonSet", "apps/v1");

export const statefulSet = (name, containers, options) =>
  owner("StatefulSet", "apps/v1")(name, containers, { serviceName: name, ...options });

export const job = (name, containers, { pod, ...spec } = {}) =>
  owner("Job", "batch/v1")(name, containers, { selector: undefined, pod: { restartPolicy: "Never", ...pod }, ...spec });

export const claimTemplate = (name, spec) => ({
  metadata: { name },
  spec: { accessModes: ["ReadWriteOnce"], ...spec },
});

export const headless = (name) => object("Service", name, { spec: { clusterIP: "None", selector: { app: name } } });

export const annotated = (manifest, annotations) => ({ ...manifest, metadata: { ...manifest.metadata, annotations } });

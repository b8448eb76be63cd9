// Helm's hooks, which `helm template` prints along with the rest of a chart.

import type { Place } from "#sources/kubernetes/place";

const RUN_BY_APPLY = /^(pre|post)-(install|upgrade)$/;

const annotation = (at: Place, key: string): string[] =>
  String(at.in("metadata", "annotations", key).value ?? "")
    .split(",")
    .flatMap((word) => word.trim().toLowerCase() || []);

export const hookEvents = (at: Place): string[] => annotation(at, "helm.sh/hook");

/** It is for `helm test`, `helm rollback` or `helm uninstall`. */
export const isLeftOutHook = (at: Place): boolean =>
  hookEvents(at).length > 0 && !hookEvents(at).some((event) => RUN_BY_APPLY.test(event));

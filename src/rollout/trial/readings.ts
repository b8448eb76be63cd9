// What the gates make of a reading.

import type { ReplicaRef } from "#model";
import { type Counts, plural, sumTimed, type TimedCounts } from "#util";
import type { Reading, ReplicaReading } from "../seams.ts";

export const totalIn = (
  { replicas }: Reading,
  some: readonly ReplicaRef[],
): TimedCounts & Pick<ReplicaReading, "taken"> => {
  const parts = some.flatMap(({ id }) => replicas.get(id) ?? []);
  return { ...sumTimed(parts), taken: parts.reduce((sum, { taken }) => sum + taken, 0) };
};

export const countsText = ({ errors, requests }: Counts): string => `${errors} of ${plural(requests, "request")}`;

import { keepsServing, type Move, type Ordinals, type Policy, type ReplicaRef, type RolloutPlan, toRef } from "#model";
import { chunks, unique } from "#util";

/** A replica, as far as the order of a rollout depends on it. */
export interface ReplicaStatus extends ReplicaRef {
  readonly number: number;
  readonly live: boolean;
  readonly ready: boolean;
  /** Why it must be replaced. */
  readonly stale?: string;
  /** It is known to have passed its readiness check. */
  readonly proven: boolean;
  readonly replaces?: string;
  readonly canary?: boolean;
  readonly createdAt: number;
  /** Its anonymous volumes. */
  readonly volumes: readonly string[];
}

/** It serves, and the batches are to replace it. */
export const isOutgoing = ({ live, stale, canary }: ReplicaStatus): boolean => live && Boolean(stale) && !canary;

export interface RolloutInput {
  readonly replicas: readonly ReplicaStatus[];
  readonly count: number;
  readonly policy: Policy;
  /** The count that was wanted before this run. */
  readonly formerCount?: number;
  /** How many replicas are to be new, if not all. */
  readonly limit?: number;
  /** Slots that already failed or finished in this run. Their replicas are not in the list, nor in the count. */
  readonly reserved?: readonly number[];
}

const bestFirst = (a: ReplicaStatus, b: ReplicaStatus): number =>
  Number(b.ready) - Number(a.ready) || Number(b.proven) - Number(a.proven) || a.number - b.number;

type Fate = "kept" | "superseded" | "abandoned" | "doubles" | "old" | "stopped";

/** The replicas by what is to become of them. `kept` and `old` have the best first. */
function classify({
  replicas,
  count,
  policy,
}: RolloutInput): Record<Fate, ReplicaStatus[]> & { worth(replica: ReplicaStatus): number } {
  const byId = new Map(replicas.map((replica) => [replica.id, replica]));
  const predecessor = (replica: ReplicaStatus): ReplicaStatus | undefined => byId.get(replica.replaces ?? "");

  const kept = oneOfEachPair(replicas.filter((replica) => replica.live && !replica.stale).sort(bestFirst)).slice(
    0,
    count,
  );
  const superseded = new Set(kept.flatMap((replica) => predecessor(replica) ?? []).filter((r) => !kept.includes(r)));
  const others = replicas.filter((replica) => !kept.includes(replica) && !superseded.has(replica));
  // A replacement that never came good gives way to the replica that it was to replace.
  const abandoned = others.filter((replica) => predecessor(replica) && !replica.ready);
  // Of a killed run's pair, either may be the one that works, so both stay until a new replica has passed.
  const doubles = others.filter(
    (replica) => policy.surge > 0 && replica.ready && replica.stale && predecessor(replica)?.live,
  );
  // The likeliest not to serve go first: the unready, those not seen to pass, and those whose slot has a new replica.
  const keptSlots = new Set(kept.map(({ number }) => number));
  const worth = (one: ReplicaStatus): number =>
    !one.ready ? 0 : predecessor(one) || keptSlots.has(one.number) ? 1 : 2;
  const old = others
    .filter((replica) => replica.live && !abandoned.includes(replica) && !doubles.includes(replica))
    .sort((a, b) => worth(b) - worth(a) || bestFirst(a, b));
  const stopped = others.filter((replica) => !replica.live && !abandoned.includes(replica));

  return { kept, superseded: [...superseded], abandoned, doubles, old, stopped, worth };
}

/** All the steps from what runs to what is wanted. A run does the first batch, observes again and plans again. */
export const planRollout = (input: RolloutInput): RolloutPlan =>
  input.policy.ordinals ? planOrdinals(input, input.policy.ordinals) : planInterchangeable(input);

/**
 * Each slot is planned as a service of one replica. Pods that are missing or down come first, from the lowest. Then the
 * surplus goes, and last the stale are replaced, both from the highest.
 */
function planOrdinals(input: RolloutInput, { parallel, partition }: Ordinals): RolloutPlan {
  const { replicas, policy, reserved = [], limit = Infinity } = input;
  const count = input.count + reserved.length;
  const slots = Array.from({ length: count }, (_, index) => index + 1)
    .filter((number) => !reserved.includes(number))
    .map((number) => {
      const own = replicas.filter((one) => one.number === number).map((one) => ({ ...one, volumes: [] }));
      const plan = planInterchangeable({ replicas: own, count: 1, policy: { ...policy, unavailable: 1 } });
      const moves = plan.batches.flat().map((move) => ({ ...move, number }));
      return { ...plan, number, moves, own };
    });
  const moves = slots.flatMap((slot) => slot.moves);
  const outgoing = (move: Move): ReplicaStatus | undefined => replicas.find(({ id }) => id === move.outgoing?.id);
  const fresh = moves.filter(({ incoming }) => incoming === "new");
  const missing = fresh.filter((move) => !outgoing(move)?.live);
  const updated = slots.filter(
    ({ number, own }) => number > partition && own.some(({ live, stale }) => live && !stale),
  );
  const stale = fresh
    .filter((move) => !missing.includes(move))
    .sort((a, b) => Number(outgoing(a)?.ready) - Number(outgoing(b)?.ready) || b.number - a.number)
    .slice(0, Math.max(0, limit - updated.length - missing.length));
  const down = parallel ? [] : stale.filter((move) => !outgoing(move)?.ready);
  const surplus = replicas.filter(({ number }) => number > count).sort((a, b) => b.number - a.number);
  const leaving = surplus
    .filter(({ live }) => live)
    .map((one): Move => ({ number: one.number, outgoing: toRef(one), stopFirst: true }));
  const inTurn = (all: readonly Move[]): Move[][] => chunks(all, parallel ? Math.max(1, all.length) : 1);
  const checks = moves.filter((move) => !fresh.includes(move));
  return {
    sweep: slots.flatMap(({ sweep }) => sweep),
    batches: [
      ...(checks.length > 0 ? [checks] : []),
      ...inTurn([...missing, ...down].sort((a, b) => a.number - b.number)),
      ...inTurn(leaving),
      ...chunks(
        stale.filter((move) => !down.includes(move)),
        policy.unavailable,
      ),
    ],
    retire: [...slots.flatMap(({ retire }) => retire), ...surplus.filter(({ live }) => !live).map(toRef)],
  };
}

function planInterchangeable(input: RolloutInput): RolloutPlan {
  const { count, policy } = input;
  const replicas = input.replicas.filter(({ canary }) => !canary);
  const { kept, superseded, abandoned, doubles, old, stopped, worth } = classify({ ...input, replicas });
  const open = count - kept.length;
  // A slot that is empty and should not be counts as unavailable, where one that is only now added does not.
  const slots = Math.min(count, Math.max(input.formerCount ?? 0, unique(replicas.map(({ number }) => number)).length));
  const missing = Math.max(0, slots - kept.length - old.length);
  const wanted = Math.max(0, Math.min(open, (input.limit ?? count) - kept.length));
  const replaced = old
    .slice(0, open)
    .sort((a, b) => worth(a) - worth(b) || a.number - b.number)
    .slice(0, Math.max(0, wanted - missing));
  const surplus = wanted < open ? [] : old.slice(open);
  // A predecessor stays while its successor does, to show that this has not passed.
  const free = stopped.filter(({ id }) => !old.some(({ replaces }) => replaces === id));
  const donors = chooseDonors(free, [...kept, ...old], wanted - replaced.length);

  const staying = [...kept, ...old.filter((replica) => !replaced.includes(replica) && !surplus.includes(replica))];
  const { reserved = [] } = input;
  const inUse = [...staying.map((replica) => replica.number), ...reserved];
  const numbers = numberSlots([...replaced, ...donors], wanted, inUse, count + reserved.length);
  const incoming = numbers.map((number, index): Move => {
    const outgoing = replaced[index] ?? donors[index - replaced.length];
    return { number, incoming: "new", outgoing: outgoing && toRef(outgoing), stopFirst: index >= replaced.length };
  });
  const checks = kept.flatMap((replica): Move[] => {
    if (replica.proven) return [];
    const outgoing = superseded.find(({ id }) => id === replica.replaces);
    const stopFirst = policy.surge === 0 || !outgoing?.live;
    return [{ number: replica.number, incoming: toRef(replica), outgoing: outgoing && toRef(outgoing), stopFirst }];
  });

  const batches = batch(incoming.slice(0, replaced.length), incoming.slice(replaced.length), policy, missing);
  // The surplus makes room for the first batch, unless it is to go on serving in case of a rollback.
  const makesRoom = batches.length > 0 && !(keepsServing(policy) && policy.surge > 0);
  if (makesRoom)
    batches[0]?.push(...surplus.map((r): Move => ({ number: r.number, outgoing: toRef(r), stopFirst: true })));
  if (checks.length > 0) batches.unshift(checks);

  const leftovers = stopped.filter((replica) => !donors.includes(replica));
  const held = new Set([...kept, ...old, ...donors].flatMap((replica) => replica.volumes));
  const needless = (one: ReplicaStatus): boolean =>
    free.includes(one) && one.volumes.every((volume) => held.has(volume));
  const leaving = new Set(batches.flat().map((move) => move.outgoing?.id));
  const remaining = [...superseded, ...doubles, ...surplus, ...leftovers.filter((replica) => !needless(replica))];
  return {
    sweep: [...abandoned, ...leftovers.filter(needless)].map(toRef),
    batches,
    retire: remaining.filter((replica) => !leaving.has(replica.id)).map(toRef),
  };
}

/** A replica and its successor have one number, and the successor counts as unchecked for as long as both exist. */
function oneOfEachPair(ranked: readonly ReplicaStatus[]): ReplicaStatus[] {
  const chosen = new Set<string>();
  const replaced = new Set<string | undefined>();
  return ranked.filter(({ id, replaces }) => {
    if (replaced.has(id) || chosen.has(replaces ?? "")) return false;
    chosen.add(id);
    replaced.add(replaces);
    return true;
  });
}

/** Stopped replicas whose slots, and anonymous volumes, new ones take over. No volume goes to two. */
function chooseDonors(
  stopped: readonly ReplicaStatus[],
  live: readonly ReplicaStatus[],
  count: number,
): ReplicaStatus[] {
  const taken = new Set(live.flatMap((replica) => replica.volumes));
  const donors: ReplicaStatus[] = [];
  const likeliest = (a: ReplicaStatus, b: ReplicaStatus): number =>
    Math.sign(b.volumes.length) - Math.sign(a.volumes.length) || a.number - b.number || b.createdAt - a.createdAt;
  for (const replica of stopped.toSorted(likeliest)) {
    if (donors.length >= count || replica.volumes.some((volume) => taken.has(volume))) continue;
    for (const volume of replica.volumes) taken.add(volume);
    donors.push(replica);
  }
  return donors;
}

/** A successor takes its predecessor's number where that keeps the numbers at 1 to N; the rest fill the gaps. */
function numberSlots(
  predecessors: readonly ReplicaStatus[],
  slots: number,
  inUse: readonly number[],
  highest: number,
): number[] {
  const taken = new Set(inUse);
  const claim = (number: number): number => {
    taken.add(number);
    return number;
  };
  const inherited = predecessors.map(({ number }) =>
    number >= 1 && number <= highest && !taken.has(number) ? claim(number) : undefined,
  );
  let next = 1;
  return Array.from({ length: slots }, (_, index) => {
    while (taken.has(next)) next++;
    return inherited[index] ?? claim(next);
  });
}

function batch(replacements: readonly Move[], additions: readonly Move[], policy: Policy, missing: number): Move[][] {
  const batches = chunks(replacements, Math.max(1, policy.surge + policy.unavailable)).map((moves) =>
    moves.map((move, index) => ({ ...move, stopFirst: index < moves.length - policy.surge })),
  );
  if (additions.length === 0) return batches;
  // Additions go first and alone, to make up the count, unless one batch that overlaps no versions does it all.
  const [only] = batches;
  const room = policy.surge === 0 ? policy.unavailable - missing : 0;
  const together = only && batches.length === 1 && only.filter((move) => move.stopFirst).length <= room;
  return together ? [[...only, ...additions]] : [[...additions], ...batches];
}

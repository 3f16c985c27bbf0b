import type { SharedState } from "../limits/shared-state.ts";

type Kind = "warden" | "auth limiter";

/** The names in use on each connection to Redis. */
const inUse = new WeakMap<SharedState, Set<string>>();

/** Returns false if another of that kind already has this name, or has no name either. */
export function reserveName(redis: SharedState, kind: Kind, name = ""): boolean {
  const names = inUse.get(redis) ?? new Set();
  inUse.set(redis, names);
  return names.size < names.add(`${kind}:${name}`).size;
}

export function nameInUse(kind: Kind, name: string | undefined): string {
  const which = name === undefined ? "without a name" : `named ${JSON.stringify(name)}`;
  return `another ${kind} ${which} uses this Redis, and the two would count together; give each a name of its own, such as name: "otp"`;
}

/** Starts the names of a named warden's or auth limiter's tables. */
export function prefixOf(name: string | undefined): string {
  return name === undefined ? "" : `named:${encodeURIComponent(name)}:`;
}

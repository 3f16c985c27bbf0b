import { type Clock, systemClock } from "./clock.ts";

const starts = new WeakMap<Clock, number>();

/** The time since 1970, for what outlives the process. With a test's clock, it moves as that does. */
export function wallTime(clock: Clock): number {
  if (clock === systemClock) return Date.now();
  const start = starts.get(clock) ?? Date.now() - clock.now();
  starts.set(clock, start);
  return start + clock.now();
}

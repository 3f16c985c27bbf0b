import type { Clock } from "./clock.ts";
import { ExpiringMap } from "./expiring-map.ts";

export type LogLevel = "info" | "warn" | "error";

/** `message` is always the gateway's own text; anything from a client goes in `fields`. */
export type Log = (level: LogLevel, message: string, fields?: Readonly<Record<string, unknown>>) => void;

/** A log that writes each message at most once a minute, for a fault that every request meets, such as a full disk. */
export function onceAMinute(log: Log, clock: Clock): Log {
  const logged = new ExpiringMap<true>(clock, 8, 60_000);
  return (level, message, fields) => {
    if (logged.get(message)) return;
    logged.set(message, true);
    log(level, message, fields);
  };
}

import type { Clock } from "../../common/clock.ts";
import type { Log, LogLevel } from "../../common/log.ts";
import type { GuardEvent } from "../../guard/events.ts";
import { Budget } from "../../limits/budget.ts";
import { textKey } from "../../limits/key.ts";

const ATTRIBUTION_FIXES = {
  "untrusted-proxy": "the peer sends forwarding headers; if it is your proxy, add it to the setting",
  "no-forwarding-header": "make the proxy set X-Forwarded-For; if the peer is no proxy, take it out of the setting",
  "no-client-in-header":
    "each address in X-Forwarded-For is loopback, unreadable or trusted; narrow the setting to your proxies",
  "too-many-headers": "the client must send fewer than 128 headers; no setting changes that",
} as const;

const SUM_INTERVAL_MS = 10_000;
const MAX_SUBJECTS = 1000;
/** For each type of event, so that refusals cannot crowd out locks. */
const LINE_BUDGET = { name: "log", maxRequests: 1000, windowMs: 60_000, maxKeys: 16 };

type Limit = Partial<Record<"type" | "scope" | "rule" | "method", string>>;
type Line = readonly [level: LogLevel, message: string, fields: Record<string, unknown>];

/** Logs the guard's events. The first of a kind is written at once and its repeats are summed, so a flood stays small. */
export class EventLog {
  readonly #log: Log;
  readonly #clock: Clock;
  readonly #lines = new Budget(LINE_BUDGET);
  readonly #sums = new Map<string, { event: GuardEvent; repeats: number }[]>();
  readonly #omitted = new Map<string, number>();
  #cancelFlush: (() => void) | undefined;

  constructor(log: Log, clock: Clock) {
    this.#log = log;
    this.#clock = clock;
  }

  readonly record = (event: GuardEvent): void => {
    const subject = subjectOf(event);
    const sums = subject === undefined ? undefined : this.#sums.get(subject);
    const sum = sums?.find((each) => isRepeat(each.event, event));
    if (sum) {
      sum.event = event;
      sum.repeats++;
      return;
    }
    this.#cancelFlush ??= this.#clock.after(SUM_INTERVAL_MS, () => this.flush());
    if (subject !== undefined && (sums || this.#sums.size < MAX_SUBJECTS))
      this.#sums.set(subject, [...(sums ?? []), { event, repeats: 0 }]);
    this.#write(event, 1);
  };

  flush(): void {
    this.#cancelFlush?.();
    this.#cancelFlush = undefined;
    for (const { event, repeats } of [...this.#sums.values()].flat()) if (repeats > 0) this.#write(event, repeats);
    for (const [event, count] of this.#omitted)
      this.#log("warn", "too many events to log one by one", { event, count });
    this.#sums.clear();
    this.#omitted.clear();
  }

  #write(event: GuardEvent, count: number): void {
    // An outage is logged where it is noticed, with its cause.
    if (event.type === "outage" || (event.type === "release" && event.cause === "expired")) return;
    if (event.type === "login" && !event.isNew) return;
    if (this.#lines.spend(textKey(event.type), this.#clock.now()).allowed) {
      const [level, message, fields] = lineFor(event);
      this.#log(level, message, {
        event: event.type,
        ...fields,
        count: subjectOf(event) === undefined ? undefined : count,
      });
    } else {
      this.#omitted.set(event.type, (this.#omitted.get(event.type) ?? 0) + count);
    }
  }
}

/**
 * The client whose repeats of this event are summed. Events that a client cannot repeat at will have none, and are each
 * logged.
 */
function subjectOf(event: GuardEvent): string | undefined {
  if (event.type === "refusal" || event.type === "write-refusal") return event.key;
  if (event.type === "banned") return event.address;
  return event.type === "failure"
    ? event.client
    : event.type === "unattributed"
      ? `${event.peer} ${event.cause}`
      : undefined;
}

function isRepeat(a: Limit, b: Limit): boolean {
  return a.type === b.type && a.scope === b.scope && a.rule === b.rule && a.method === b.method;
}

/** The fail2ban filter relies on the order of a lock's fields: the address first, a client's own text last. */
function lineFor(event: Exclude<GuardEvent, { type: "outage" }>): Line {
  switch (event.type) {
    case "lock":
    case "refusal": {
      const { address, scope, rule, route, key } = event;
      const time = event.type === "lock" ? { lockoutMs: event.lockoutMs } : { retryAfterMs: event.retryAfterMs };
      return [
        "warn",
        event.observed ? "STRICT_WOULD_LIMIT" : "AUTH_RATE_LIMITED",
        { address, scope, rule, route, ...time, key },
      ];
    }
    case "failure":
      return [
        "info",
        event.exempt ? "attempt failed; its client is exempt" : "attempt counted",
        { address: event.address, scope: event.scope, route: event.route, former: event.former, key: event.client },
      ];
    case "release": {
      const { cause, scope, rule, key } = event;
      const evicted = cause === "evicted";
      return [
        evicted ? "warn" : "info",
        evicted ? "lock table full; oldest lock released" : "lock released",
        { cause, scope, rule, key },
      ];
    }
    case "write-refusal":
      return [
        "warn",
        "write budget spent",
        { address: event.address, method: event.method, retryAfterMs: event.retryAfterMs, key: event.key },
      ];
    case "login": {
      const { by, address, route, app, device } = event;
      const message = by === "secret" ? "the secret was used from a new address" : "a new device got in";
      return ["warn", message, { address, route, app, device }];
    }
    case "two-networks":
      return ["warn", "a device is connected from two networks", { device: event.device, addresses: event.addresses }];
    case "banned":
      return ["info", "refused by a ban", { address: event.address, ban: event.ban }];
    case "ban":
    case "unban":
    case "allow":
    case "disallow": {
      const { type, by, count: entries, target, source, reason } = event;
      return ["warn", `${type} by an operator`, { by, entries, target, source, reason }];
    }
    case "unlock":
      return ["warn", "unlock by an operator", { by: event.by, released: event.released, target: event.target }];
    case "unattributed": {
      const { peer, cause, setting } = event;
      return ["warn", "proxy_attribution_required", { peer, cause, fix: ATTRIBUTION_FIXES[cause], setting }];
    }
    case "restart":
      return [
        event.phase === "failed" ? "error" : "info",
        `restart ${event.phase}`,
        { delayMs: event.delayMs || undefined, reason: event.reason },
      ];
  }
}

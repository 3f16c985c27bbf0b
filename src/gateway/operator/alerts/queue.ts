import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { Clock } from "../../../common/clock.ts";
import { isRecord } from "../../../common/json.ts";
import type { Log } from "../../../common/log.ts";
import { wallTime } from "../../../common/wall-clock.ts";
import type { GuardEvent } from "../../../guard/events.ts";
import { DAY_MS } from "../../../guard/policy.ts";
import type { DurableMap } from "../../../storage/durable-map.ts";
import { type AlertKind, bodyOf, LISTED } from "./message.ts";
import { post } from "./receiver.ts";

/** The least time between two messages. Alerts within it share one. */
const APART_MS = { login: 3000, warning: 3000, digest: 600_000 };
/** The last of these is repeated. */
const RETRY_PAUSES_MS = [2000, 15_000, 60_000];
const LAST_CHANCE_MS = 1500;

export const waitingSchema = z.object({
  id: z.string(),
  keepUntil: z.number(),
  at: z.number(),
  /** It is the latest of so many alerts of its type, which were too many to list. */
  count: z.number(),
  alert: z.custom<GuardEvent>(isRecord),
});
type Waiting = z.infer<typeof waitingSchema>;

interface QueueOptions {
  readonly url: URL;
  /** Its place among the `--notify` URLs. So what waits for a mistyped URL goes to the corrected one. */
  readonly receiver: number;
  readonly kind: AlertKind;
  readonly store: DurableMap<Waiting>;
  readonly clock: Clock;
  readonly log: Log;
}

/** The alerts of one kind for one receiver. Each is on disk until it has been delivered, for a day at most. */
export class AlertQueue {
  readonly kind: AlertKind;
  readonly #options: QueueOptions;
  readonly #prefix: string;
  #posting: { readonly alerts: readonly Waiting[]; readonly done: Promise<void> } | undefined;
  #cancelTimer: (() => void) | undefined;
  #notBefore = Number.NEGATIVE_INFINITY;
  #failures = 0;
  #isStopped = false;

  constructor(options: QueueOptions) {
    this.kind = options.kind;
    this.#options = options;
    this.#prefix = `${options.receiver} ${options.kind} `;
    this.#schedule();
  }

  add(alert: GuardEvent): void {
    const at = wallTime(this.#options.clock);
    const alike = this.#waiting.filter(
      (each) => each.alert.type === alert.type && !this.#posting?.alerts.includes(each),
    );
    const { id = this.#prefix + randomUUID(), count = 0 } = (alike.length >= LISTED && alike.at(-1)) || {};
    this.#options.store.set([{ id, keepUntil: at + DAY_MS, at, count: count + 1, alert }]);
    this.#schedule();
  }

  /** Gives what is urgent a moment to arrive, since the gateway may not start again soon. */
  async stop(): Promise<void> {
    const timeout = new AbortController();
    const lastChance = async () => {
      await this.#posting?.done;
      if (this.kind !== "digest" && !this.#isStopped) await this.#deliver();
    };
    await Promise.race([lastChance(), sleep(LAST_CHANCE_MS, undefined, timeout).catch(() => {})]);
    timeout.abort();
    this.#isStopped = true;
    this.#cancelTimer?.();
  }

  get #waiting(): Waiting[] {
    return this.#options.store.values().filter(({ id }) => id.startsWith(this.#prefix));
  }

  #schedule(): void {
    const { clock } = this.#options;
    if (this.#cancelTimer || this.#posting || this.#waiting.length === 0) return;
    this.#cancelTimer = clock.after(Math.max(0, this.#notBefore - clock.now()), () => void this.#deliver());
  }

  #deliver(): Promise<void> | undefined {
    const { url, receiver, kind, store, clock, log } = this.#options;
    const now = wallTime(clock);
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    const late = this.#waiting.filter(({ keepUntil }) => keepUntil <= now);
    if (late.length > 0) log("error", "an alert was given up after a day", { receiver });
    store.delete(late.map(({ id }) => id));
    const alerts = this.#waiting;
    if (alerts.length === 0) return undefined;
    this.#notBefore = clock.now() + APART_MS[kind];
    const done = post(url, bodyOf(kind, alerts, now), clock).then((outcome) => this.#settle(alerts, outcome));
    this.#posting = { alerts, done };
    return done;
  }

  #settle(alerts: readonly Waiting[], outcome: number | string): void {
    const { receiver, store, clock, log } = this.#options;
    // The state directory may be another gateway's by now.
    if (this.#isStopped) return;
    this.#posting = undefined;
    if (typeof outcome === "number" && outcome < 300) {
      this.#failures = 0;
      store.delete(alerts.map(({ id }) => id));
    } else {
      if (this.#failures === 0)
        log("error", "an alert was not delivered, and will be tried again", { receiver, outcome });
      this.#notBefore = clock.now() + (RETRY_PAUSES_MS.slice(0, ++this.#failures).at(-1) ?? 0);
    }
    this.#schedule();
  }
}

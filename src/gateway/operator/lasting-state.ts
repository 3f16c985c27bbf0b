import * as z from "zod";
import { wallTime } from "../../common/wall-clock.ts";
import type { GuardEvent } from "../../guard/events.ts";
import { parseAddress } from "../../identity/address.ts";
import { textKey } from "../../limits/key.ts";
import { LastingMap } from "../../storage/lasting-map.ts";
import type { GatewayContext } from "../edge/context.ts";

const common = { id: z.string(), keepUntil: z.number() };
const entrySchema = z.union([
  z.object({ ...common, rule: z.enum(["daily", "global"]), key: z.string() }),
  z.object({ ...common, known: z.string(), list: z.string(), member: z.string() }),
]);
type Entry = z.infer<typeof entrySchema>;

/** Keeps the known addresses and devices, and strict mode's locks, on disk, and puts them back at start. */
export class LastingState {
  readonly #context: GatewayContext;
  readonly #entries: LastingMap<Entry>;

  constructor(path: string, context: GatewayContext, onError: (error: unknown) => void) {
    this.#context = context;
    this.#entries = new LastingMap(
      path,
      (record) => entrySchema.safeParse(record).data,
      () => this.#now,
      onError,
    );
    for (const entry of this.#entries.values()) this.#restore(entry, entry.keepUntil - this.#now);
    context.logins.onRemember = ({ known: { rule }, list: { text: list = "" }, member }) => {
      const id = `${rule.name} ${list} ${member}`;
      this.#entries.set([{ id, keepUntil: this.#now + rule.lifeMs, known: rule.name, list, member }]);
    };
  }

  record(event: GuardEvent): void {
    if (event.type !== "lock" && event.type !== "release") return;
    const { rule, key } = event;
    if ((rule !== "daily" && rule !== "global") || !this.#keepsLocks) return;
    const id = `${rule} ${key}`;
    if (event.type === "lock") this.#entries.set([{ id, keepUntil: this.#now + event.lockoutMs, rule, key }]);
    else if (event.cause !== "expired") this.#entries.set([{ id, keepUntil: 0, rule, key }]);
  }

  get #now(): number {
    return wallTime(this.#context.clock);
  }

  /** With Redis they are there, and may have been lifted while this gateway was away. */
  get #keepsLocks(): boolean {
    const { guard } = this.#context;
    return guard.settings.strict === "enforce" && guard.store === guard.memory;
  }

  #restore(entry: Entry, lifeMs: number): void {
    const { guard, logins, clock } = this.#context;
    const scope = guard.scope("shared-secret");
    if ("known" in entry) {
      const known = entry.known === logins.devices.rule.name ? logins.devices : scope.known;
      guard.memory.remember({ known, list: textKey(entry.list), group: "", member: entry.member }, lifeMs);
    } else if (this.#keepsLocks) {
      const lockout = scope.lockout(entry.rule);
      lockout.lock(
        parseAddress(entry.key) ?? textKey(entry.key),
        clock.now(),
        Math.min(lifeMs, lockout.rule.lockoutMs),
      );
      guard.memory.schedulePrune();
    }
  }
}

import * as z from "zod";
import { wallTime } from "../../common/wall-clock.ts";
import type { GuardEvent } from "../../guard/events.ts";
import { SPARED } from "../../guard/scope.ts";
import { formatRange, parseRange } from "../../identity/range.ts";
import { textKey } from "../../limits/key.ts";
import { DurableMap } from "../../storage/durable-map.ts";
import type { GatewayContext } from "../edge/context.ts";

const common = { id: z.string(), keepUntil: z.number() };
const lockSchema = z.object({ ...common, rule: z.enum(["daily", "global"]), key: z.string() });
const knownSchema = z.object({ ...common, known: z.string(), list: z.string(), member: z.string() });
type Lock = z.infer<typeof lockSchema>;
type Known = z.infer<typeof knownSchema>;
const entrySchema = z.union([lockSchema.transform(upgradeLock), knownSchema.transform(upgradeKnown)]);

/** 0.2.0 locked single IPv6 addresses for the day. */
function upgradeLock(lock: Lock): Lock {
  const range = lock.key.includes(":") ? parseRange(lock.key) : undefined;
  const key = range ? formatRange({ base: range.base, bits: 64 }) : lock.key;
  return { ...lock, id: `${lock.rule} ${key}`, key };
}

/** 0.2.0 had one list for each secret, with the addresses that were spared and those that had used it. */
function upgradeKnown(entry: Known): Known {
  if (entry.known !== "shared-secret:known" || entry.list === SPARED.text) return entry;
  const moved = entry.member.startsWith("used ") ? { ...entry, known: "secret:known" } : { ...entry, list: "spared" };
  return { ...moved, id: idOf(moved) };
}

function idOf({ known, list, member }: Omit<Known, "id" | "keepUntil">): string {
  return `${known} ${list} ${member}`;
}

/** Keeps the known addresses and devices, and strict mode's locks, on disk, and puts them back at start. */
export class LastingState {
  readonly #context: GatewayContext;
  readonly #entries: DurableMap<Lock | Known>;

  constructor(path: string, context: GatewayContext) {
    this.#context = context;
    this.#entries = new DurableMap(path, entrySchema, context);
    for (const entry of this.#entries.values())
      if (entry.keepUntil > this.#now) this.#restore(entry, entry.keepUntil - this.#now);
    for (const known of Object.values(context.logins.known)) {
      known.listen((list, member, lifeMs) => {
        const entry = { known: known.rule.name, list: list.text ?? "", member };
        if (lifeMs > 0) this.#entries.set([{ id: idOf(entry), keepUntil: this.#now + lifeMs, ...entry }]);
        else this.#entries.delete([idOf(entry)]);
      });
    }
  }

  record(event: GuardEvent): void {
    if (event.type !== "lock" && event.type !== "release") return;
    const { rule, key } = event;
    if ((rule !== "daily" && rule !== "global") || !this.#keepsLocks) return;
    const id = `${rule} ${key}`;
    if (event.type === "lock") this.#entries.set([{ id, keepUntil: this.#now + event.lockoutMs, rule, key }]);
    else this.#entries.delete([id]);
  }

  get #now(): number {
    return wallTime(this.#context.clock);
  }

  /** With Redis they are there, and may have been lifted while this gateway was away. */
  get #keepsLocks(): boolean {
    const { guard } = this.#context;
    return guard.settings.strict === "enforce" && guard.store === guard.memory;
  }

  #restore(entry: Lock | Known, lifeMs: number): void {
    const { guard, logins, clock } = this.#context;
    if ("known" in entry) {
      const known = Object.values(logins.known).find(({ rule }) => rule.name === entry.known);
      if (known) guard.memory.remember({ known, list: textKey(entry.list), group: "", member: entry.member }, lifeMs);
    } else if (this.#keepsLocks) {
      const lockout = guard.scope("shared-secret").lockout(entry.rule);
      const key = parseRange(entry.key)?.base ?? textKey(entry.key);
      lockout.lock(key, clock.now(), Math.min(lifeMs, lockout.rule.lockoutMs));
      guard.memory.schedulePrune();
    }
  }
}

import { Budget } from "../limits/budget.ts";
import type { Key } from "../limits/key.ts";
import type { Lockout } from "../limits/lockout.ts";
import { fieldOf, keyOf, tableKeys, tagOf } from "./keys.ts";

/** As in lockouts.lua: how long a slot outlives a gateway that died holding it. A live one renews its slots. */
export const LEASE_MS = 3000;
/** What `takeSlot` answers in place of a wait, if the slots are all out. */
export const NO_SLOT = -1;

export type Counted = Lockout | Budget;

/** The functions of lockouts.lua and budgets.lua, each with the numbers that it answers for a claim. */
const ANSWERS = {
  ...{ look: 2, check: 2, takeSlot: 2, wrong: 2, clear: 2, configure: 2, spend: 2 },
  ...{ renew: 0, free: 0, right: 0, wasRight: 0, restore: 0 },
};
export type Operation = keyof typeof ANSWERS;

export interface BatchClaim {
  /** Named as in `Claim`, so that claims can be passed as they are. It may be a budget. */
  readonly lockout: Counted;
  readonly key: Key;
  readonly subject?: Key | undefined;
  readonly enforced?: boolean;
}

export interface Answer {
  readonly waitMs: number;
  readonly used: number;
}

/** `undefined` means that Redis did not answer, and the caller must decide alone. */
export type Answers = Answer[] | undefined;

interface Part {
  readonly limit: Counted;
  readonly description: Description;
  readonly number: number;
  readonly rows: Map<string, number>;
}

/** A rule as the scripts take it: its keys, and its numbers as JSON that lacks only the closing brace. */
interface Description {
  readonly keys: readonly string[];
  readonly json: string;
}

const descriptions = new WeakMap<Counted["rule"], Description>();

/** The decisions that go to one script together. */
export class Batch {
  readonly #namespace: string;
  readonly #parts: Part[] = [];
  readonly #steps: unknown[] = [];
  readonly #waiting: { readonly numbers: number; resolve(answers: Answers): void }[] = [];
  #claims = 0;

  constructor(namespace: string) {
    this.#namespace = namespace;
  }

  get claims(): number {
    return this.#claims;
  }

  /** A batch has one set of numbers for each name, but two limiters may share a name and differ in them. */
  accepts(claims: readonly BatchClaim[]): boolean {
    for (const { lockout: limit } of claims) {
      const part = this.#find(limit);
      if (part && part.description.json !== this.#describe(limit).json) return false;
    }
    return true;
  }

  add(operation: Operation, claims: readonly BatchClaim[], argument: unknown, resolve: (answers: Answers) => void) {
    const usesTags = operation === "wrong" || operation === "right" || operation === "wasRight";
    this.#steps.push(operation, argument, claims.length);
    for (const { lockout, key, subject, enforced = false } of claims) {
      const { number, rows } = this.#find(lockout) ?? this.#addPart(lockout);
      const field = fieldOf(key);
      const row = rows.get(field) ?? rows.set(field, rows.size + 1).size;
      this.#steps.push(number, row, usesTags && subject !== undefined && tagOf(subject), enforced);
    }
    this.#claims += claims.length;
    this.#waiting.push({ numbers: claims.length * ANSWERS[operation], resolve });
  }

  get keys(): string[] {
    const keys: string[] = [];
    for (const { description } of this.#parts) keys.push(...description.keys);
    return keys;
  }

  get request(): string {
    const limits = this.#parts.map(
      ({ description, rows }) => `${description.json},"fields":${JSON.stringify([...rows.keys()])}}`,
    );
    return `[[${limits}],${JSON.stringify(this.#steps)}]`;
  }

  /** Hands out the script's answers, or nothing to everyone if there are none. */
  settle(reply: readonly unknown[] | undefined): void {
    let at = 1;
    for (const { numbers, resolve } of this.#waiting) {
      const answers: Answer[] = [];
      for (const end = at + numbers; reply && at < end; at += 2)
        answers.push({ waitMs: Number(reply[at]), used: Number(reply[at + 1]) });
      resolve(reply && answers);
    }
    const evicted = (reply?.[at] ?? []) as [part: number, field: string][];
    for (const [number, field] of evicted)
      (this.#parts[number - 1]?.limit as Lockout | undefined)?.reportRelease(keyOf(String(field)), "evicted");
  }

  #find(limit: Counted): Part | undefined {
    for (const part of this.#parts) if (part.limit === limit || part.limit.rule.name === limit.rule.name) return part;
    return undefined;
  }

  #addPart(limit: Counted): Part {
    const part = { limit, description: this.#describe(limit), number: this.#parts.length + 1, rows: new Map() };
    this.#parts.push(part);
    return part;
  }

  #describe(limit: Counted): Description {
    let description = descriptions.get(limit.rule);
    if (!description) {
      description = describe(limit, this.#namespace);
      descriptions.set(limit.rule, description);
    }
    return description;
  }
}

function describe(limit: Counted, namespace: string): Description {
  const { name, windowMs, maxKeys } = limit.rule;
  const [young, old, locks] = tableKeys(namespace, name);
  const common = { windowMs, maxKeys, lifeMs: Math.max(windowMs, LEASE_MS) };
  const make = (keys: string[], numbers: object) => ({ keys, json: JSON.stringify(numbers).slice(0, -1) });
  if (limit instanceof Budget) return make([young, old], { ...common, maxRequests: limit.rule.maxRequests });
  const { maxAttempts, lockoutMs, countsSubjectOnce, clearsOnSuccess } = limit.rule;
  const numbers = { ...common, maxAttempts, lockoutMs, countsSubjectOnce, clearsOnSuccess };
  return make([young, old, locks, `${namespace}${name}:slots`], numbers);
}

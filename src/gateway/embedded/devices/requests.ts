import { randomUUID } from "node:crypto";
import type { Clock } from "../../../common/clock.ts";
import { ExpiringMap } from "../../../common/expiring-map.ts";
import { invalidRequest, RpcError } from "../../../wire/errors.ts";

const MAX_PENDING = 512;
const REQUEST_LIFETIME_MS = 5 * 60_000;

export type Pending<Ask> = Ask & { readonly requestId: string; readonly ts: number };

interface Entry<Ask> {
  readonly owner: string;
  readonly terms: string;
  readonly request: Pending<Ask>;
}

/**
 * Pairing requests that wait for an operator. An `owner` (a device in a role, or a node) has one at a time, and its
 * `terms` are what it asks for, as text.
 */
export class Requests<Ask extends object> {
  readonly #entries: ExpiringMap<Entry<Ask>>;
  readonly #onFiled: (request: Pending<Ask>) => void;

  constructor(clock: Clock, onFiled: (request: Pending<Ask>) => void) {
    this.#entries = new ExpiringMap(clock, MAX_PENDING, REQUEST_LIFETIME_MS);
    this.#onFiled = onFiled;
  }

  all(): Pending<Ask>[] {
    return this.#entries.values().map(({ request }) => request);
  }

  /** The owner's request, if it is for exactly these terms. */
  find(owner: string, terms: string): Pending<Ask> | undefined {
    const entry = this.#entries.get(owner);
    return entry?.terms === terms ? entry.request : undefined;
  }

  /** A repeat keeps its id. New terms get a new one, so that nobody approves more than they were shown. */
  file(owner: string, terms: string, ask: Ask): Pending<Ask> {
    const repeated = this.find(owner, terms);
    if (repeated) return repeated;
    const request = { requestId: randomUUID(), ...ask, ts: Date.now() };
    this.#entries.set(owner, { owner, terms, request });
    this.#onFiled(request);
    return request;
  }

  require(requestId: string): Pending<Ask> {
    const request = this.all().find((pending) => pending.requestId === requestId);
    if (!request) throw new RpcError(invalidRequest("unknown requestId"));
    return request;
  }

  dropWhere(test: (request: Pending<Ask>) => boolean): void {
    for (const { owner, request } of this.#entries.values()) if (test(request)) this.#entries.delete(owner);
  }
}

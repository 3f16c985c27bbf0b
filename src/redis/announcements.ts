import { randomUUID } from "node:crypto";
import { parseJson } from "../common/json.ts";
import type { Criteria } from "../guard/selection.ts";
import type { RedisClient } from "./client.ts";

const POLL_MS = 200;
const APPEND = `redis.call("XADD", KEYS[1], "MAXLEN", "~", 10000, "*", "m", ARGV[1]) return redis.call("PEXPIRE", KEYS[1], 86400000)`;

/** What was cleared in one limit: one key, or a selection of them. */
export interface Announcement {
  readonly limit: string;
  readonly field?: string;
  readonly criteria?: Criteria;
}

type Entries = [id: string, fields: string[]][];

/**
 * Tells other processes to drop locks that they remember. It is a Redis stream that each one polls, not a channel, so a
 * process that had an outage catches up. The poll also notices a Redis that has gone silent.
 */
export class Announcements {
  readonly #client: RedisClient;
  readonly #key: string;
  readonly #senderId = randomUUID();
  readonly #listeners: ((announcement: Announcement) => void)[] = [];
  #lastId: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(client: RedisClient) {
    this.#client = client;
    this.#key = `${client.namespace}unlocks`;
  }

  listen(listener: (announcement: Announcement) => void): void {
    this.#listeners.push(listener);
  }

  async send(announcement: Announcement): Promise<void> {
    await this.#client.command(["EVAL", APPEND, "1", this.#key, JSON.stringify([this.#senderId, announcement])]);
  }

  async poll(): Promise<void> {
    if (this.#lastId === undefined) {
      const newest = await this.#client.command<Entries>(["XREVRANGE", this.#key, "+", "-", "COUNT", "1"]);
      this.#lastId = newest && (newest[0]?.[0] ?? "0-0");
    } else {
      const entries = await this.#client.command<Entries>([
        "XRANGE",
        this.#key,
        `(${this.#lastId}`,
        "+",
        "COUNT",
        "1000",
      ]);
      for (const [id, [, text = ""]] of entries ?? []) {
        this.#lastId = id;
        const { 0: senderId, 1: announcement } = Object(parseJson(text));
        if (senderId !== this.#senderId) for (const listener of this.#listeners) listener(Object(announcement));
      }
    }
    if (!this.#stopped) this.#timer = setTimeout(() => void this.poll(), POLL_MS).unref();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }
}

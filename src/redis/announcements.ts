import { randomUUID } from "node:crypto";
import { parseJson } from "../common/json.ts";
import type { Criteria } from "../guard/selection.ts";
import type { RedisClient } from "./client.ts";
import { ANNOUNCEMENTS } from "./scripts/index.ts";

const POLL_MS = 200;
const PAGE = 1000;

/** What was cleared in one limit: one key, or a selection of them. Or that the shared entries have changed. */
export interface Announcement {
  readonly limit: string;
  readonly field?: string;
  readonly criteria?: Criteria;
}

type Page = [afterId: string, entries: [id: string, fields: string[]][]];

/**
 * Tells every limiter, here and in other processes, to drop what it remembers. It is a Redis stream that each process
 * polls, not a channel, so one that had an outage catches up. The poll also notices a Redis that is silent or emptied.
 */
export class Announcements {
  readonly #client: RedisClient;
  readonly #keys: string[];
  readonly #senderId = randomUUID();
  readonly #startedAt = performance.now();
  readonly #listeners: ((announcement: Announcement) => void)[] = [];
  /** Those of one turn share an entry, since an unlock clears many limits. */
  #unsent: { readonly announcements: Announcement[]; readonly sent: Promise<boolean> } | undefined;
  #lastId = "";
  #reading = Promise.resolve(true);
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(client: RedisClient) {
    this.#client = client;
    this.#keys = [`${client.namespace}unlocks`];
    client.onGap((gap) => {
      // The new stream's ids may be lower, if it is on another machine.
      if (gap === "lost-data") this.#lastId = "0-0";
    });
  }

  listen(listener: (announcement: Announcement) => void): void {
    this.#listeners.push(listener);
  }

  /** Tells this process's limiters at once, and resolves to whether the others will hear. */
  send(announcement: Announcement): Promise<boolean> {
    this.#deliver(announcement);
    this.#unsent ??= {
      announcements: [],
      sent: new Promise((resolve) => process.nextTick(() => resolve(this.#flush()))),
    };
    this.#unsent.announcements.push(announcement);
    return this.#unsent.sent;
  }

  /** Hears all that has been announced so far, and resolves to whether Redis answered. */
  catchUp(): Promise<boolean> {
    this.#reading = this.#reading.then(() => this.#read());
    return this.#reading;
  }

  async poll(): Promise<void> {
    await this.catchUp();
    if (!this.#stopped) this.#timer = setTimeout(() => void this.poll(), POLL_MS).unref();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  async #flush(): Promise<boolean> {
    const message = JSON.stringify([this.#senderId, this.#unsent?.announcements]);
    this.#unsent = undefined;
    return (await this.#client.run(ANNOUNCEMENTS, this.#keys, "send", message)) !== undefined;
  }

  async #read(): Promise<boolean> {
    for (;;) {
      const askedAfter = this.#lastId;
      const ageMs = Math.ceil(performance.now() - this.#startedAt);
      const page = await this.#client.run<Page>(ANNOUNCEMENTS, this.#keys, "poll", askedAfter, ageMs, PAGE);
      if (!page) return false;
      if (this.#lastId !== askedAfter) continue;
      const [afterId, entries] = page;
      this.#lastId = String(entries.at(-1)?.[0] ?? afterId);
      for (const [, [, text]] of entries) {
        const { 0: senderId, 1: announcements } = Object(parseJson(String(text)));
        if (senderId !== this.#senderId && Array.isArray(announcements))
          for (const announcement of announcements) this.#deliver(Object(announcement));
      }
      if (entries.length < PAGE) return true;
    }
  }

  #deliver(announcement: Announcement): void {
    for (const listener of this.#listeners) listener(announcement);
  }
}

import type { MemoryStore } from "../limits/memory-store.ts";
import type { Fleet } from "../limits/shared-state.ts";
import type { Store } from "../limits/store.ts";
import { Announcements } from "./announcements.ts";
import { type HealthListener, RedisClient } from "./client.ts";
import { RedisStore } from "./store.ts";
import { parseRedisUrl } from "./url.ts";

/** One connection to the Redis that a fleet shares, for any number of limiters. */
export class RedisFleet implements Fleet {
  readonly client: RedisClient;
  readonly #announcements: Announcements;

  static async connect(url: string, onHealth: HealthListener): Promise<RedisFleet> {
    const fleet = new RedisFleet(new RedisClient(parseRedisUrl(url), onHealth));
    await fleet.client.open();
    await fleet.#announcements.poll();
    return fleet;
  }

  private constructor(client: RedisClient) {
    this.client = client;
    this.#announcements = new Announcements(client);
  }

  get isAvailable(): boolean {
    return this.client.isAvailable;
  }

  storeFor(memory: MemoryStore): Store {
    return new RedisStore(this.client, this.#announcements, memory);
  }

  async close(): Promise<void> {
    this.#announcements.stop();
    this.client.close();
  }
}

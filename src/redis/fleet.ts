import type { Fleet, MemoryStore } from "../limits/memory-store.ts";
import type { Store } from "../limits/store.ts";
import { Announcements } from "./announcements.ts";
import { type HealthListener, Link } from "./client.ts";
import { RedisStore } from "./store.ts";
import { parseTarget } from "./url.ts";

/** One connection to the Redis that a fleet shares, for any number of limiters. */
export class RedisFleet implements Fleet {
  readonly link: Link;
  readonly #announcements: Announcements;

  static async connect(url: string, onHealth: HealthListener): Promise<RedisFleet> {
    const fleet = new RedisFleet(new Link(parseTarget(url), onHealth));
    await fleet.link.open();
    await fleet.#announcements.poll();
    return fleet;
  }

  private constructor(link: Link) {
    this.link = link;
    this.#announcements = new Announcements(link);
  }

  get isAvailable(): boolean {
    return this.link.isAvailable;
  }

  storeFor(local: MemoryStore): Store {
    return new RedisStore(this.link, this.#announcements, local);
  }

  announce(message: string): Promise<void> {
    return this.#announcements.say({ unlock: message });
  }

  onAnnouncement(listener: (message: string) => void): void {
    this.#announcements.listen((heard) => "unlock" in heard && listener(String(heard.unlock)));
  }

  async close(): Promise<void> {
    this.#announcements.stop();
    this.link.close();
  }
}

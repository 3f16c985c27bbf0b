import type { Clock } from "../../../common/clock.ts";
import { messageOf } from "../../../common/text.ts";
import type { GuardEvent } from "../../../guard/events.ts";
import { Cooldown } from "../../../limits/cooldown.ts";
import type { Log } from "../../edge/context.ts";
import { type Digest, digestBody, LISTED, type Login, loginsBody } from "./message.ts";
import { parseReceiver, Receiver } from "./receiver.ts";

/** New logins within this time share a message, which is still sent within five seconds of each. */
const LOGINS_APART_MS = 3000;
const DIGESTS_APART_MS = 600_000;
const LASTING_OUTAGE_MS = 60_000;

const emptyDigest = (): Digest => ({ locks: 0, keys: [], everyoneIsLocked: false, outages: new Map() });

/** Decides what a person is told: a new login at once, and locks and lasting outages in a digest. */
export class Alerts {
  readonly #clock: Clock;
  readonly #receivers: readonly Receiver[];
  readonly #loginMessages: Cooldown;
  readonly #digests: Cooldown;
  readonly #outages = new Map<string, { readonly since: number; readonly cancel: () => void }>();
  #logins = { listed: [] as Login[], total: 0 };
  #digest = emptyDigest();

  constructor(urls: readonly string[], clock: Clock, log: Log) {
    this.#receivers = urls.map((url, index) => new Receiver(parseReceiver(url), index + 1, clock, log));
    const onError = (error: unknown) => log("error", "an alert was not made", { error: messageOf(error) });
    const sender = (cooldownMs: number, take: () => string) =>
      new Cooldown({ cooldownMs, timeoutMs: cooldownMs, clock, run: () => this.#send(take()), onError });
    this.#clock = clock;
    this.#loginMessages = sender(LOGINS_APART_MS, () => this.#takeLogins());
    this.#digests = sender(DIGESTS_APART_MS, () => this.#takeDigest());
  }

  record(event: GuardEvent): void {
    if (event.type === "login" && event.isNew) {
      if (this.#logins.total++ < LISTED) this.#logins.listed.push(event);
      this.#loginMessages.request();
    } else if (event.type === "lock" && !event.observed) {
      const digest = this.#digest;
      digest.locks++;
      digest.everyoneIsLocked ||= event.rule === "global";
      if (digest.keys.length < LISTED && !digest.keys.includes(event.key)) digest.keys.push(event.key);
      this.#digests.request();
    } else if (event.type === "outage") {
      if (event.isOver) this.#endOutage(event.of);
      else this.#startOutage(event.of);
    }
  }

  /** A new login is already saved as known, so it is told now or never. */
  async stop(): Promise<void> {
    this.#loginMessages.cancel();
    this.#digests.cancel();
    for (const { cancel } of this.#outages.values()) cancel();
    if (this.#logins.total > 0) this.#send(this.#takeLogins());
    await Promise.all(this.#receivers.map((receiver) => receiver.stop()));
  }

  #send(body: string): void {
    for (const receiver of this.#receivers) receiver.send(body);
  }

  #startOutage(of: string): void {
    if (this.#outages.has(of)) return;
    const cancel = this.#clock.after(LASTING_OUTAGE_MS, () => this.#report(of, LASTING_OUTAGE_MS, false));
    this.#outages.set(of, { since: this.#clock.now(), cancel });
  }

  #endOutage(of: string): void {
    const { since = this.#clock.now(), cancel } = this.#outages.get(of) ?? {};
    cancel?.();
    this.#outages.delete(of);
    const forMs = this.#clock.now() - since;
    if (forMs >= LASTING_OUTAGE_MS) this.#report(of, forMs, true);
  }

  #report(of: string, forMs: number, isOver: boolean): void {
    this.#digest.outages.set(of, { forMs, isOver });
    this.#digests.request();
  }

  #takeLogins(): string {
    const { listed, total } = this.#logins;
    this.#logins = { listed: [], total: 0 };
    return loginsBody(listed, total);
  }

  #takeDigest(): string {
    const digest = this.#digest;
    this.#digest = emptyDigest();
    for (const [of, { since }] of this.#outages)
      if (digest.outages.get(of)?.isOver === false)
        digest.outages.set(of, { forMs: this.#clock.now() - since, isOver: false });
    return digestBody(digest);
  }
}

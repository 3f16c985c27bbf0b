import type { Clock } from "../common/clock.ts";
import { messageOf } from "../common/text.ts";
import { type Connection, connectTimeoutFor, type Opener } from "./connection.ts";
import { asRefusal, probe, RefusedLogin, tooSlow } from "./probe.ts";
import type { Script } from "./scripts/index.ts";
import { Watchdog } from "./watchdog.ts";

const RECONNECT_MS = 250;

/** Told the cause when an outage starts, and nothing when it ends. */
export type HealthListener = (error: unknown) => void;

export type ReplyListener = (reply: readonly unknown[] | undefined) => void;

export interface LinkOptions {
  readonly open: Opener;
  readonly prefix: string;
  readonly timeoutMs: number;
  readonly onHealth: HealthListener;
  /** Paces the tries to reconnect. */
  readonly clock: Clock;
}

/** Keeps a connection to Redis. Each script is answered within the timeout or with `undefined`, and none is run twice. */
export class Link {
  readonly #options: LinkOptions;
  readonly #onRecovery: () => void;
  readonly #watchdog: Watchdog;
  /** The callbacks of the scripts that have not been answered yet. */
  readonly #waiting = new Set<ReplyListener>();
  #connection: Connection | undefined;
  /** The cause that was last reported, during an outage. */
  #outage: { readonly cause: unknown } | undefined;
  #closed = false;

  constructor(options: LinkOptions, onRecovery: () => void) {
    this.#options = options;
    this.#onRecovery = onRecovery;
    this.#watchdog = new Watchdog(options.timeoutMs, () => this.#fail(this.#connection, tooSlow(options.timeoutMs)));
  }

  get isAvailable(): boolean {
    return this.#connection !== undefined;
  }

  get isIdle(): boolean {
    return this.#waiting.size === 0;
  }

  /** Throws for a refused login. A Redis that is merely down is an outage like any other. */
  async open(): Promise<void> {
    const error = await this.#connect();
    if (error instanceof RefusedLogin) throw error;
    if (error) this.#startOutage(error);
  }

  close(): void {
    this.#closed = true;
    this.#drop();
  }

  run(script: Script, keys: string[], args: string[], listener: ReplyListener, command: "EVAL" | "EVALSHA"): void {
    const connection = this.#connection;
    if (!connection) return listener(undefined);
    this.#waiting.add(listener);
    this.#watchdog.asked();
    const onReply = (reply: unknown) => this.#answer(listener, reply);
    const onError = (error: unknown) => this.#fail(connection, error);
    connection.run(command, command === "EVAL" ? script.text : script.sha, keys, args).then(onReply, (error) => {
      // A script that was not found has not run, so this is the one failure that is safe to repeat.
      if (!messageOf(error).startsWith("NOSCRIPT") || !this.#waiting.has(listener)) onError(error);
      else connection.run("EVAL", script.text, keys, args).then(onReply, onError);
    });
  }

  #answer(listener: ReplyListener, reply: unknown): void {
    if (!this.#waiting.delete(listener)) return;
    this.#watchdog.answered();
    listener(reply as unknown[] | undefined);
  }

  #fail(connection: Connection | undefined, error: unknown): void {
    if (this.#connection !== connection) return;
    this.#drop();
    this.#startOutage(error);
  }

  #drop(): void {
    this.#connection?.destroy();
    this.#connection = undefined;
    for (const listener of this.#waiting) this.#answer(listener, undefined);
  }

  #startOutage(cause: unknown): void {
    if (this.#closed) return;
    // A refusal is reported even in the middle of an outage, because it will not pass by itself.
    if (!this.#outage || (cause instanceof RefusedLogin && !(this.#outage.cause instanceof RefusedLogin))) {
      this.#outage = { cause };
      this.#options.onHealth(cause);
    }
    this.#options.clock.after(RECONNECT_MS, async () => {
      const again = this.#closed ? undefined : await this.#connect();
      if (again) this.#startOutage(again);
    });
  }

  /** Returns the error if it fails. Each new connection looks up the master, so this also follows a failover. */
  async #connect(): Promise<unknown> {
    const { open, prefix, timeoutMs, onHealth } = this.#options;
    let cause: unknown;
    let timer: NodeJS.Timeout | undefined;
    const connection = open((error) => (cause ??= asRefusal(error)));
    try {
      const late = new Promise((_, reject) => {
        timer = setTimeout(reject, connectTimeoutFor(timeoutMs), new Error("no answer"));
      });
      await Promise.race([probe(connection, prefix, timeoutMs), late]);
      // ioredis reports a database number that does not exist as an error event, and still connects.
      if (cause instanceof RefusedLogin) throw cause;
    } catch (error) {
      connection.destroy();
      const thrown = asRefusal(error);
      return thrown instanceof RefusedLogin ? thrown : (cause ?? thrown);
    } finally {
      clearTimeout(timer);
    }
    if (this.#closed) return connection.destroy();
    this.#connection = connection;
    if (!this.#outage) return undefined;
    this.#outage = undefined;
    onHealth(undefined);
    this.#onRecovery();
    return undefined;
  }
}

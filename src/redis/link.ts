import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { messageOf } from "../wire/text.ts";
import { type Answer, type Ask, Batch, type Operation } from "./batch.ts";
import { type Connection, openConnection } from "./connection.ts";
import { namespaceOf } from "./keys.ts";
import type { Target } from "./target.ts";

/** Waited twice, with a turn of the event loop between, so that a stall of our own is not blamed on Redis. */
const HALF_TIMEOUT_MS = 38;
const CONNECT_TIMEOUT_MS = 2000;
const RECONNECT_MS = 250;
const BAD_LOGIN = /WRONGPASS|NOAUTH|NOPERM|invalid password|without any password/i;

const SCRIPT = readFileSync(new URL("decide.lua", import.meta.url), "utf8");
const SCRIPT_SHA = hash("sha1", SCRIPT, "hex");

/** Told the cause when an outage starts, and nothing when it ends. */
export type HealthListener = (error: unknown) => void;

/** The way to Redis. Whatever is asked gets its answer soon or not at all, and is never sent twice. */
export class Link {
  readonly namespace: string;
  /** Goes up with each outage that ends. */
  recoveries = 0;
  /** For tests: stands in for the server's clock. */
  serverTime: (() => number) | undefined;
  readonly #target: Target;
  readonly #onHealth: HealthListener;
  #connection: Connection | undefined;
  #batch: Batch | undefined;
  #inOutage = false;
  #closed = false;
  /** Gives up on everything that is waiting for the current connection. */
  readonly #abandon = new Set<() => void>();

  constructor(target: Target, onHealth: HealthListener) {
    this.namespace = namespaceOf(target.prefix);
    this.#target = target;
    this.#onHealth = onHealth;
  }

  get isAvailable(): boolean {
    return this.#connection !== undefined;
  }

  /** Throws for a wrong password, which no waiting will mend. A Redis that is merely down is an outage like any other. */
  async open(): Promise<void> {
    const error = await this.#connect();
    if (error && BAD_LOGIN.test(messageOf(error))) throw new Error(`Redis refused the login: ${messageOf(error)}`);
    if (error) this.#startOutage(error);
  }

  close(): void {
    this.#closed = true;
    this.#drop();
  }

  /** Joins the batch of this turn of the event loop. `undefined` means that the caller must decide alone. */
  decide(operation: Operation, asks: readonly Ask[], lease: string | 0 = 0): Promise<Answer[] | undefined> {
    if (!this.#connection) return Promise.resolve(undefined);
    if (!this.#batch || this.#batch.isFull) {
      const batch = new Batch(this.namespace);
      this.#batch = batch;
      setImmediate(() => this.#send(batch));
    }
    return this.#batch.add(operation, asks, lease);
  }

  /** One command. `undefined` means that Redis failed, and an outage has begun. */
  command<Reply>(command: string[], hurried = false): Promise<Reply | undefined> {
    return this.#run((connection) => connection.send(this.namespace, command), hurried) as Promise<Reply | undefined>;
  }

  #send(batch: Batch): void {
    if (this.#batch === batch) this.#batch = undefined;
    const rest = batch.arguments(this.serverTime?.());
    const evaluate = (connection: Connection) =>
      connection.send(this.namespace, ["EVALSHA", SCRIPT_SHA, ...rest]).catch((error) => {
        // A script that was not found has not run, so this is the one failure that is safe to repeat.
        if (!messageOf(error).startsWith("NOSCRIPT")) throw error;
        return connection.send(this.namespace, ["EVAL", SCRIPT, ...rest]);
      });
    void this.#run(evaluate, true).then((reply) => batch.settle(reply));
  }

  #run(send: (connection: Connection) => Promise<unknown>, hurried: boolean): Promise<unknown> {
    const connection = this.#connection;
    if (!connection) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const finish = (reply?: unknown) => {
        if (!this.#abandon.delete(finish)) return;
        if (hurried) this.#heard();
        resolve(reply);
      };
      this.#abandon.add(finish);
      if (hurried) this.#expect();
      send(connection).then(finish, (error) => this.#fail(connection, error));
    });
  }

  #awaited = 0;
  #strikes = 0;
  /** One timer for all: Redis has failed when it has owed us an answer for a whole timeout and sent none. */
  readonly #watchdog = setTimeout(() => setImmediate(() => this.#strike()), HALF_TIMEOUT_MS).unref();

  #expect(): void {
    if (this.#awaited++ === 0) this.#watchdog.refresh();
  }

  #heard(): void {
    this.#strikes = 0;
    if (--this.#awaited > 0) this.#watchdog.refresh();
  }

  #strike(): void {
    if (this.#awaited === 0 || !this.#connection) return;
    if (++this.#strikes < 2) this.#watchdog.refresh();
    else this.#fail(this.#connection, new Error(`no answer within ${2 * HALF_TIMEOUT_MS} ms`));
  }

  #fail(connection: Connection, error: unknown): void {
    if (this.#connection !== connection) return;
    this.#drop();
    this.#startOutage(error);
  }

  #drop(): void {
    this.#connection?.destroy();
    this.#connection = undefined;
    for (const giveUp of this.#abandon) giveUp();
  }

  #startOutage(error: unknown): void {
    if (this.#closed) return;
    if (!this.#inOutage) this.#onHealth(error);
    this.#inOutage = true;
    setTimeout(async () => {
      const again = this.#closed ? undefined : await this.#connect();
      if (again) this.#startOutage(again);
    }, RECONNECT_MS).unref();
  }

  /** A fresh connection looks the master up again, which is all that a failover needs. Returns what went wrong. */
  async #connect(): Promise<unknown> {
    let cause: unknown;
    let timer: NodeJS.Timeout | undefined;
    // A fault that matters also fails a command or the heartbeat; these are kept only to name a cause.
    const connection = openConnection(this.#target, (error) => (cause ??= error));
    // A write, because a replica or a full server answers reads.
    const probe = ["SET", `${this.namespace}probe`, "1", "PX", "1000"];
    try {
      await Promise.race([
        connection.ready.then(() => connection.send(this.namespace, probe)),
        new Promise((_, reject) => (timer = setTimeout(reject, CONNECT_TIMEOUT_MS, new Error("no answer")))),
      ]);
    } catch (error) {
      connection.destroy();
      return BAD_LOGIN.test(messageOf(cause)) ? cause : error;
    } finally {
      clearTimeout(timer);
    }
    if (this.#closed) return connection.destroy();
    this.#connection = connection;
    if (!this.#inOutage) return undefined;
    this.#inOutage = false;
    this.recoveries++;
    return void this.#onHealth(undefined);
  }
}

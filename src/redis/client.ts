import { hash, randomUUID } from "node:crypto";
import { messageOf } from "../common/text.ts";
import { type Answer, Batch, type BatchClaim, type Operation } from "./batch.ts";
import { type Connection, openConnection } from "./connection.ts";
import SCRIPT from "./decide.lua";
import { namespaceOf } from "./keys.ts";
import type { RedisUrl } from "./url.ts";
import { Watchdog } from "./watchdog.ts";

/** Leaves room, within the promised 100 ms, to notice the timeout and to decide from memory. */
const TIMEOUT_MS = 76;
/** Keeps one script short enough that Redis serves others in between. */
const LARGEST_BATCH = 256;
/** If Redis is idle, a batch is sent early at this size, so that Redis works on it while we build the next. */
const HEAD_START = 32;
const CONNECT_TIMEOUT_MS = 2000;
const RECONNECT_MS = 250;
const BAD_LOGIN = /WRONGPASS|NOAUTH|NOPERM|invalid password|without any password|DB index/i;
const TOO_SLOW = new Error(`no answer within ${TIMEOUT_MS} ms`);
/**
 * Tests a connection with a write, which a replica or a full server refuses. It stores a random id once, so a new id
 * shows that Redis has lost its data.
 */
const PROBE = `redis.call("SET", KEYS[1], ARGV[1], "NX") redis.call("PEXPIRE", KEYS[1], 2592000000) return redis.call("GET", KEYS[1])`;

const SCRIPT_SHA = hash("sha1", SCRIPT, "hex");

/** Told the cause when an outage starts, and nothing when it ends. */
export type HealthListener = (error: unknown) => void;

type Listener = (reply: unknown) => void;

/**
 * Sends batches and commands to Redis, and reconnects. Each is answered within the timeout or resolves to `undefined`,
 * and none is sent twice.
 */
export class RedisClient {
  readonly namespace: string;
  /** For tests: stands in for the server's clock. */
  serverTime: (() => number) | undefined;
  readonly #url: RedisUrl;
  readonly #onHealth: HealthListener;
  #connection: Connection | undefined;
  #batch: Batch | undefined;
  #dataSet: unknown;
  readonly #recoveryListeners: ((lostData: boolean) => void)[] = [];
  #inOutage = false;
  #closed = false;
  /** The callbacks of the commands that have not been answered yet. */
  readonly #waiting = new Set<Listener>();
  readonly #watchdog = new Watchdog(TIMEOUT_MS, () => this.#fail(this.#connection, TOO_SLOW));

  constructor(url: RedisUrl, onHealth: HealthListener) {
    this.namespace = namespaceOf(url.prefix);
    this.#url = url;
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

  /** `lostData` says that this is not the data set from before the outage. */
  onRecovery(listener: (lostData: boolean) => void): void {
    this.#recoveryListeners.push(listener);
  }

  close(): void {
    this.#closed = true;
    this.#drop();
  }

  /** Joins the batch of this turn of the event loop. `undefined` means that the caller must decide alone. */
  decide(
    operation: Operation,
    claims: readonly BatchClaim[],
    lease: string | false = false,
  ): Promise<Answer[] | undefined> {
    if (!this.#connection) return Promise.resolve(undefined);
    if (!this.#batch) setImmediate(this.#sendBatch);
    this.#batch ??= new Batch(this.namespace);
    const answers = this.#batch.add(operation, claims, lease);
    if (this.#batch.claims >= (this.#watchdog.owed === 0 ? HEAD_START : LARGEST_BATCH)) this.#sendBatch();
    return answers;
  }

  /** One command. `undefined` means that Redis failed, and an outage has begun. */
  command<Reply>([name = "", ...args]: string[]): Promise<Reply | undefined> {
    return new Promise((resolve) => this.#send(name, args, resolve as Listener));
  }

  readonly #sendBatch = (): void => {
    const batch = this.#batch;
    this.#batch = undefined;
    if (batch) this.#send("EVALSHA", batch.arguments(SCRIPT_SHA, this.serverTime?.()), (reply) => batch.settle(reply));
  };

  #send(name: string, args: string[], listener: Listener): void {
    const connection = this.#connection;
    if (!connection) return listener(undefined);
    this.#waiting.add(listener);
    this.#watchdog.asked();
    const onReply = (reply: unknown) => this.#answer(listener, reply);
    const onError = (error: unknown) => this.#fail(connection, error);
    connection.send(name, args).then(onReply, (error) => {
      // A script that was not found has not run, so this is the one failure that is safe to repeat.
      if (messageOf(error).startsWith("NOSCRIPT")) connection.send("EVAL", args.with(0, SCRIPT)).then(onReply, onError);
      else onError(error);
    });
  }

  #answer(listener: Listener, reply: unknown): void {
    if (!this.#waiting.delete(listener)) return;
    this.#watchdog.answered();
    listener(reply);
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

  #startOutage(error: unknown): void {
    if (this.#closed) return;
    if (!this.#inOutage) this.#onHealth(error);
    this.#inOutage = true;
    setTimeout(async () => {
      const again = this.#closed ? undefined : await this.#connect();
      if (again) this.#startOutage(again);
    }, RECONNECT_MS).unref();
  }

  /**
   * Connects, and returns the error if that fails. Each new connection looks up the master, so this also follows a
   * failover.
   */
  async #connect(): Promise<unknown> {
    let cause: unknown;
    let timer: NodeJS.Timeout | undefined;
    // The client's error events only supply a better message. Any fault that matters also fails a command.
    const connection = openConnection(this.#url, (error) => (cause ??= error));
    let dataSet: unknown;
    try {
      const late = new Promise((_, reject) => (timer = setTimeout(reject, CONNECT_TIMEOUT_MS, new Error("no answer"))));
      dataSet = await Promise.race([this.#probe(connection), late]);
      // ioredis reports a database number that does not exist as an error event, and still connects.
      if (cause && BAD_LOGIN.test(messageOf(cause))) throw cause;
    } catch (error) {
      connection.destroy();
      return cause ?? error;
    } finally {
      clearTimeout(timer);
    }
    if (this.#closed) return connection.destroy();
    const lostData = dataSet !== this.#dataSet;
    [this.#connection, this.#dataSet] = [connection, dataSet];
    if (!this.#inOutage) return undefined;
    this.#inOutage = false;
    this.#onHealth(undefined);
    for (const listener of this.#recoveryListeners) listener(lostData);
    return undefined;
  }

  /**
   * Runs a writing script within the usual timeout, so that a slow or read-only Redis does not count as recovered.
   * Returns the id of its data.
   */
  async #probe(connection: Connection): Promise<unknown> {
    await connection.ready;
    const ask = () => connection.send("EVAL", [PROBE, "1", `${this.namespace}probe`, randomUUID()]);
    // The first call is not timed: in a cluster it also opens the connection to the node.
    await ask();
    const startedAt = performance.now();
    const dataSet = await ask();
    if (performance.now() - startedAt > TIMEOUT_MS) throw TOO_SLOW;
    return dataSet;
  }
}

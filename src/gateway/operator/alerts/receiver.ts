import { request as overHttp } from "node:http";
import { request as overHttps } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { urlToHttpOptions } from "node:url";
import type { Clock } from "../../../common/clock.ts";
import type { Log } from "../../edge/context.ts";

const TIMEOUT_MS = 10_000;
const RETRY_PAUSES_MS = [2000, 15_000, 120_000];
const LAST_CHANCE_MS = 1500;
const MAX_UNDER_WAY = 50;

/** ntfy would show the JSON itself, unless it is told which field is the message. */
const HEADERS = { "Content-Type": "application/json", "X-Template": "yes", "X-Message": "{{.text}}" };

/** The URL is a credential, so no error quotes it. */
export function parseReceiver(text: string): URL {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) throw new Error("--notify must be an http or https URL");
  const url = new URL(text);
  try {
    urlToHttpOptions(url);
  } catch {
    throw new Error("--notify has a user or password with a % that must be written %25");
  }
  return url;
}

/** One `--notify` URL. It is known in the log by its number. */
export class Receiver {
  readonly #url: URL;
  readonly #number: number;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #underWay = new Set<Promise<unknown>>();

  constructor(url: URL, number: number, clock: Clock, log: Log) {
    this.#url = url;
    this.#number = number;
    this.#clock = clock;
    this.#log = log;
  }

  /** Nothing waits for it. */
  send(body: string): void {
    if (this.#underWay.size >= MAX_UNDER_WAY) return this.#giveUp("too many are waiting");
    const delivery: Promise<unknown> = this.#deliver(body).then(() => this.#underWay.delete(delivery));
    this.#underWay.add(delivery);
  }

  /** Gives what is under way a moment to arrive. */
  async stop(): Promise<void> {
    const cancel = new AbortController();
    await Promise.race([
      Promise.all(this.#underWay),
      sleep(LAST_CHANCE_MS, undefined, { signal: cancel.signal }).catch(() => {}),
    ]);
    cancel.abort();
    if (this.#underWay.size > 0) this.#giveUp("the gateway stopped");
  }

  async #deliver(body: string): Promise<void> {
    let outcome = await this.#post(body);
    for (const pauseMs of RETRY_PAUSES_MS) {
      if (typeof outcome === "number" && outcome < 500 && outcome !== 429) break;
      await new Promise<void>((resolve) => this.#clock.after(pauseMs, resolve));
      outcome = await this.#post(body);
    }
    if (typeof outcome === "string" || outcome >= 300) this.#giveUp(outcome);
  }

  #giveUp(outcome: number | string): void {
    this.#log("error", "an alert was not delivered", { receiver: this.#number, outcome });
  }

  /** Resolves to the status, or to an error's code. */
  #post(body: string): Promise<number | string> {
    return new Promise((resolve) => {
      const open = this.#url.protocol === "https:" ? overHttps : overHttp;
      const request = open(this.#url, { method: "POST", headers: HEADERS, agent: false }, (response) => {
        resolve(response.statusCode ?? 0);
        response.destroy();
      });
      const cancel = this.#clock.after(TIMEOUT_MS, () => {
        resolve("no answer");
        request.destroy();
      });
      request.on("socket", (socket) => socket.unref()).on("close", cancel);
      request.on("error", (error: NodeJS.ErrnoException) => resolve(error.code ?? "failed")).end(body);
    });
  }
}

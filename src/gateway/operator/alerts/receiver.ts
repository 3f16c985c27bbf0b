import { request as overHttp } from "node:http";
import { request as overHttps } from "node:https";
import type { Clock } from "../../../common/clock.ts";
import type { Log } from "../../edge/context.ts";

const TIMEOUT_MS = 10_000;
const RETRY_PAUSES_MS = [2000, 15_000, 120_000];
const MAX_UNDER_WAY = 50;

/** ntfy would show the JSON itself, unless it is told which field is the message. */
const HEADERS = { "Content-Type": "application/json", "X-Template": "yes", "X-Message": "{{.text}}" };

/** The URL is a credential, so no error quotes it. */
export function parseReceiver(text: string): URL {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text);
  throw new Error("--notify must be an http or https URL");
}

/** One `--notify` URL. It is known in the log by its number. */
export class Receiver {
  readonly #url: URL;
  readonly #number: number;
  readonly #clock: Clock;
  readonly #log: Log;
  #underWay = 0;

  constructor(url: URL, number: number, clock: Clock, log: Log) {
    this.#url = url;
    this.#number = number;
    this.#clock = clock;
    this.#log = log;
  }

  /** Never rejects, and nothing need wait for it. */
  async send(body: string): Promise<void> {
    if (this.#underWay >= MAX_UNDER_WAY) return;
    this.#underWay++;
    let outcome = await this.#post(body);
    for (const pauseMs of RETRY_PAUSES_MS) {
      if (typeof outcome === "number" && outcome < 500 && outcome !== 429) break;
      await new Promise<void>((resolve) => this.#clock.after(pauseMs, resolve));
      outcome = await this.#post(body);
    }
    this.#underWay--;
    if (typeof outcome === "string" || outcome >= 300)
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

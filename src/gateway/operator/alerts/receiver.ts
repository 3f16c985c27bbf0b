import { request as overHttp } from "node:http";
import { request as overHttps } from "node:https";
import { urlToHttpOptions } from "node:url";
import type { Clock } from "../../../common/clock.ts";

const TIMEOUT_MS = 10_000;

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

/** Resolves to the status, or to an error's code. */
export function post(url: URL, body: string, clock: Clock): Promise<number | string> {
  return new Promise((resolve) => {
    const open = url.protocol === "https:" ? overHttps : overHttp;
    const request = open(url, { method: "POST", headers: HEADERS, agent: false }, (response) => {
      resolve(response.statusCode ?? 0);
      response.destroy();
    });
    const cancel = clock.after(TIMEOUT_MS, () => {
      resolve("no answer");
      request.destroy();
    });
    request.on("socket", (socket) => socket.unref()).on("close", cancel);
    request.on("error", (error: NodeJS.ErrnoException) => resolve(error.code ?? "failed")).end(body);
  });
}

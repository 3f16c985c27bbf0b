// What an alert says, in one JSON body for every kind of receiver.
import { hostname } from "node:os";
import type { GuardEvent } from "../../../guard/events.ts";
import { parseRange } from "../../../identity/range.ts";
import { count, duration, placeOf, senderName } from "../wording.ts";

export type Login = Extract<GuardEvent, { type: "login" }>;

/** What has happened since the last digest. */
export interface Digest {
  locks: number;
  /** The first few keys that were locked. */
  readonly keys: string[];
  everyoneIsLocked: boolean;
  readonly outages: Map<string, { readonly forMs: number; readonly isOver: boolean }>;
}

export const LISTED = 10;
const LONGEST_KEY = 60;
const DISCORD_WITHOUT_PREVIEWS = 4;

export function loginsBody(logins: readonly Login[], total: number): string {
  const lines = logins.map((login) =>
    login.by === "secret"
      ? `The secret was used from a new address, ${placeOf(login)}, by ${senderName(login)}.`
      : `A new device got in from ${login.address}: ${senderName(login)}.`,
  );
  const more = total > logins.length ? [`And ${count(total - logins.length)} more.`] : [];
  const advice = "If that was not you, change the secret and remove the device.";
  return bodyOf("login", [...lines, ...more, advice], { logins, total });
}

export function digestBody({ locks, keys, everyoneIsLocked, outages }: Digest): string {
  const shown = keys.map(asPlainText);
  const lines = [
    ...[...outages].map(([of, { forMs, isOver }]) =>
      isOver
        ? `${of === "upstream" ? "OpenClaw" : of} is back, after ${duration(forMs)}.`
        : `${of === "upstream" ? "OpenClaw" : of} has not answered for ${duration(forMs)}.`,
    ),
    ...(everyoneIsLocked ? ["Strict mode has locked the secret for every address that it does not know."] : []),
    ...(locks > 0 ? [`${count(locks)} ${locks === 1 ? "lock" : "locks"} started: ${shown.join(", ")}.`] : []),
  ];
  return bodyOf("digest", lines, { locks, keys: shown, outages: Object.fromEntries(outages) });
}

/** A page chooses its origin. Without these characters no service makes a mention, a link or markup of it. */
function asPlainText(key: string): string {
  if (parseRange(key)) return key;
  return key
    .slice(0, LONGEST_KEY)
    .replace(/[^a-z\d.-]+/gi, " ")
    .replaceAll(".", "(.)");
}

/** `text` is Slack's and ntfy's field, and `content` Discord's. */
function bodyOf(kind: string, lines: readonly string[], details: object): string {
  const text = [`gatewarden on ${hostname().split(".")[0]}:`, ...lines].join("\n");
  const forSlack = { mrkdwn: false, unfurl_links: false, unfurl_media: false };
  const forDiscord = { content: text, allowed_mentions: { parse: [] }, flags: DISCORD_WITHOUT_PREVIEWS };
  return JSON.stringify({ text, ...forSlack, ...forDiscord, gatewarden: { kind, ...details } });
}

import type { Eventually } from "../../common/eventually.ts";
import type { Attempt } from "../../guard/attempt.ts";
import type { RuleClaim } from "../../guard/rule.ts";
import type { Client } from "../../identity/client.ts";
import { Budget } from "../../limits/budget.ts";
import { DepartureOnClose } from "../../limits/departure.ts";
import type { Locked, Verdict } from "../../limits/store.ts";
import { bearerOf, type HttpAnswer, loginFailure, UNAUTHORIZED } from "../../wire/http.ts";
import { isFromRefusedPage } from "../edge/refused-page.ts";
import { type Incoming, queryOf } from "../edge/request.ts";
import { socketKeyOf } from "../edge/unauthenticated-sockets.ts";
import { looksLikeDeviceToken } from "./known-tokens.ts";
import type { RouteKind } from "./routes.ts";
import type { Shield } from "./shield.ts";

/** The parts of the upstream's answer that tell whether a credential was right. */
export interface HttpReply {
  readonly status: number;
  /** Whether it is the gateway's own 401, and not a plugin's. */
  readonly isGatewayRefusal: boolean;
}

/** The decision to forward a request, and how. */
export interface HttpForwarding {
  readonly withoutBearer?: boolean;
  /** Whether the client has shown a credential that is known to be good. */
  readonly trusted?: boolean;
  /** Counts the credential from the upstream's answer. Without one, it gives the slot back and counts nothing. */
  readonly settle?: (reply: HttpReply | undefined) => Eventually<unknown>;
  /** Whether it holds a slot until `settle`. An exempt client takes none. */
  readonly holdsSlot?: boolean;
  /** Whether its answer may be a plugin's long poll, which must not keep the slot. */
  readonly mayBeLongPoll?: boolean;
}

/** The requests without a guess that a locked client may still make: enough to load the Control UI. */
const WHILE_LOCKED = { name: "shield:while-locked", maxRequests: 300, windowMs: 60_000 };

/** Decides what becomes of a request that may carry the shared secret. */
export class HttpPolicy {
  readonly #shield: Shield;
  readonly #whileLocked: Budget;

  constructor(shield: Shield) {
    const { guard } = shield.context;
    this.#shield = shield;
    this.#whileLocked = guard.memory.register(new Budget({ ...WHILE_LOCKED, maxKeys: guard.settings.maxKeys }));
  }

  /** Whether a request would spend its visitor's allowance, here or upstream, for a page that is not allowed. */
  isRefusedPage(incoming: Incoming, kind: RouteKind): boolean {
    const takesGatewayCredential = kind === "secret" || kind === "ui" || kind === "media" || kind === "probe";
    const counts = takesGatewayCredential ? offeredOn(incoming, kind) !== undefined : kind.startsWith("watch-");
    return counts && isFromRefusedPage(this.#shield.context, incoming);
  }

  /**
   * The refusal for a client that is locked for the secret, or nothing if this request may still go on. It compares
   * nothing, and so needs no upstream.
   */
  refuseLocked(incoming: Incoming, kind: RouteKind): HttpAnswer | undefined {
    const { context, tokens } = this.#shield;
    const { client } = incoming;
    const lock = context.guard.lockIfAllLocked(client, "shared-secret");
    if (!lock) return undefined;
    const offered = offeredOn(incoming, kind);
    const takesDeviceTokens = kind === "ui" || kind === "media" || kind === "unknown";
    if (takesDeviceTokens && tokens.has(offered)) return undefined;
    const isGuess = kind === "secret" || (takesDeviceTokens && offered !== undefined);
    const hasAllowance = () =>
      context.guard.memory.spend(this.#whileLocked, socketKeyOf(client, false) ?? client.address).allowed;
    return isGuess || !hasAllowance() ? this.#locked(lock, client, kind) : undefined;
  }

  async judge(incoming: Incoming, kind: RouteKind): Promise<HttpForwarding | HttpAnswer> {
    const { context, tokens } = this.#shield;
    const { guard, secret } = context;
    const { client } = incoming;
    const guess = offeredOn(incoming, kind);
    const route = kind === "unknown" ? "plugin" : "http";
    // A probe is polled, and each poll would give whoever shares the address a fresh allowance.
    const attempt = { scope: "shared-secret", client, route, guess, keepsFailures: kind === "probe" };
    if (guess === undefined || kind === "other-credential") return {};
    if (kind === "unknown") {
      // The bearer may be a plugin's own, which must pass, or a guess at the secret. Only the upstream's answer tells
      // which.
      return tokens.has(guess)
        ? {}
        : this.forwardInSlot(incoming, attempt, ({ isGatewayRefusal }) => (isGatewayRefusal ? "wrong" : "free"));
    }

    if (kind === "probe") {
      // A probe answers 200 to a wrong bearer too, so there is no verdict to count from. Any bearer but the right
      // secret is removed.
      const outcome =
        secret && !tokens.has(guess) ? await guard.attempt(attempt, () => secret.matches(guess)) : undefined;
      return outcome?.allowed ? { trusted: true } : { withoutBearer: true };
    }
    if (kind !== "secret" && tokens.has(guess)) {
      return this.forwardInSlot(incoming, { ...attempt, scope: "device-token" }, ({ status }) => {
        if (status === 401) tokens.forget(guess);
        return status === 401 ? "wrong" : "free";
      });
    }
    if (!secret || (kind !== "secret" && looksLikeDeviceToken(guess))) {
      return this.forwardInSlot(incoming, attempt, ({ status }) => {
        // A 429 here may come from the upstream's lock on device tokens, after it has compared the value with the
        // secret.
        if (status === 401 || (status === 429 && kind !== "secret" && !secret?.matches(guess))) return "wrong";
        return kind === "secret" && status < 300 && incoming.req.method === "POST" ? "right" : "free";
      });
    }
    const outcome = await guard.attempt(attempt, () => secret.matches(guess));
    return outcome.allowed ? { trusted: true } : loginFailure(outcome);
  }

  /** Lets a credential through to be judged upstream. It holds a slot until then, so parallel guesses gain nothing. */
  async forwardInSlot(
    { req }: Incoming,
    attempt: Attempt,
    verdictOf: (reply: HttpReply) => Verdict,
    refuse = loginFailure,
  ): Promise<HttpForwarding | HttpAnswer> {
    const { guard, unauthenticated } = this.#shield.context;
    // Time spent in the line is not the client's fault, so it does not run towards the socket's deadline.
    unauthenticated.renew(req.socket, Number.POSITIVE_INFINITY);
    const slot = await guard.takeSlot({ ...attempt, departure: new DepartureOnClose(req.socket) });
    unauthenticated.renew(req.socket);
    if (!slot.allowed) return refuse(guard.reportRefusal(slot, attempt));
    const settle: HttpForwarding["settle"] = (reply) => {
      const verdict = reply ? verdictOf(reply) : "free";
      // The socket is authenticated now, so a long answer on it is no longer subject to the caps.
      if (verdict === "right") unauthenticated.remove(req.socket);
      return slot.end(verdict);
    };
    return {
      settle,
      holdsSlot: !guard.scope(attempt.scope).isExempt(attempt.client),
      mayBeLongPoll: attempt.route === "plugin",
    };
  }

  #locked(lock: Locked<RuleClaim>, client: Client, kind: RouteKind): HttpAnswer {
    return loginFailure(
      this.#shield.context.guard.reportRefusal(lock, { client, route: kind === "unknown" ? "plugin" : "http" }),
    );
  }
}

function offeredOn(incoming: Incoming, kind: RouteKind): string | undefined {
  const bearer = bearerOf(incoming.req.headers.authorization);
  return bearer ?? (kind === "media" ? queryOf(incoming)?.get("token")?.trim() || undefined : undefined);
}

export function replyFrom(status: number, headers: Readonly<Record<string, unknown>>): HttpReply {
  const length = headers["content-length"] ?? UNAUTHORIZED.headers["Content-Length"];
  const isOurs =
    length === UNAUTHORIZED.headers["Content-Length"] &&
    headers["content-type"] === UNAUTHORIZED.headers["Content-Type"];
  return { status, isGatewayRefusal: status === 401 && isOurs };
}

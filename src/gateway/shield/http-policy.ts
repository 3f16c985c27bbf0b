import type { Eventually } from "../../common/eventually.ts";
import type { Attempt, Lock } from "../../guard/guard.ts";
import type { Client } from "../../identity/client.ts";
import { endOnce } from "../../limits/attempt.ts";
import { Budget } from "../../limits/budget.ts";
import { DepartureOnClose } from "../../limits/departure.ts";
import type { Verdict } from "../../limits/store.ts";
import { bearerOf, type HttpAnswer, loginFailure, UNAUTHORIZED } from "../../wire/http.ts";
import { isFromRefusedPage } from "../edge/refused-page.ts";
import { queryOf, type Visit } from "../edge/request.ts";
import { lobbyKey } from "../edge/unauthenticated-sockets.ts";
import type { Shield } from "./context.ts";
import { looksLikeDeviceToken } from "./known-tokens.ts";
import type { RouteKind } from "./routes.ts";

/** What the upstream answered, as far as a verdict needs it. */
export interface Heard {
  readonly status: number;
  /** Whether it is the gateway's own 401, and not a plugin's. */
  readonly isGatewayRefusal: boolean;
}

/** Leave to go to the upstream. */
export interface Pass {
  readonly withoutBearer?: boolean;
  /** Whether the client has shown a credential that is known to be good. */
  readonly trusted?: boolean;
  /** Told the upstream's answer, or nothing if none came. It may be called again, to no effect. */
  readonly settle?: (heard: Heard | undefined) => Eventually<unknown>;
}

export type Ruling = Pass | HttpAnswer;

/** What a locked client may still fetch without a credential: enough to load the Control UI, too little to hurt. */
const WHILE_LOCKED = { name: "shield:while-locked", maxRequests: 300, windowMs: 60_000 };

/** Decides what becomes of a request that may carry the shared secret. */
export class HttpPolicy {
  readonly #shield: Shield;
  readonly #whileLocked: Budget;

  constructor(shield: Shield) {
    const { guard } = shield.site;
    this.#shield = shield;
    this.#whileLocked = guard.local.keep(new Budget({ ...WHILE_LOCKED, maxKeys: guard.settings.maxKeys }));
  }

  /** Whether a request would spend its visitor's allowance, here or upstream, for a page that is not allowed. */
  isRefusedPage(visit: Visit, kind: RouteKind): boolean {
    const takesGatewayCredential = kind === "secret" || kind === "ui" || kind === "media" || kind === "probe";
    const counts = takesGatewayCredential ? offeredOn(visit, kind) !== undefined : kind.startsWith("watch-");
    return counts && isFromRefusedPage(this.#shield.site, visit);
  }

  /** The answer for a locked client, if it takes no comparison to know it. It is the same during an outage. */
  refuseLocked(visit: Visit, kind: RouteKind): HttpAnswer | undefined {
    const { site, tokens } = this.#shield;
    const { client } = visit;
    const lock = site.guard.lockOn("shared-secret", client);
    if (!lock) return undefined;
    const offered = offeredOn(visit, kind);
    const takesDeviceTokens = kind === "ui" || kind === "media" || kind === "unknown";
    if (takesDeviceTokens && tokens.has(offered)) return undefined;
    const isGuess = kind === "secret" || (takesDeviceTokens && offered !== undefined);
    const hasAllowance = () =>
      site.guard.local.spend(this.#whileLocked, lobbyKey(client, false) ?? client.address).allowed;
    return isGuess || !hasAllowance() ? this.#locked(lock, client, kind) : undefined;
  }

  async rule(visit: Visit, kind: RouteKind): Promise<Ruling> {
    const { site, tokens } = this.#shield;
    const { guard, secret } = site;
    const { client } = visit;
    const guess = offeredOn(visit, kind);
    const route = kind === "unknown" ? "plugin" : "http";
    // A probe is polled, and each poll would give whoever shares the address a fresh allowance.
    const attempt = { scope: "shared-secret", client, route, guess, keepsFailures: kind === "probe" };
    if (guess === undefined || kind === "own") return {};
    if (kind === "unknown") {
      // The bearer may be a plugin's own, which must pass, or a guess, which only the upstream's answer gives away.
      return tokens.has(guess)
        ? {}
        : this.byVerdict(visit, attempt, ({ isGatewayRefusal }) => (isGatewayRefusal ? "wrong" : "free"));
    }

    if (kind === "probe") {
      // The upstream would count any other bearer against itself, and show a right guess only by a longer answer.
      const outcome =
        secret && !tokens.has(guess) ? await guard.attempt(attempt, () => secret.matches(guess)) : undefined;
      return outcome?.allowed ? { trusted: true } : { withoutBearer: true };
    }
    if (kind !== "secret" && tokens.has(guess)) {
      return this.byVerdict(visit, { ...attempt, scope: "device-token" }, ({ status }) => {
        if (status === 401) tokens.forget(guess);
        return status === 401 ? "wrong" : "free";
      });
    }
    if (!secret || (kind !== "secret" && looksLikeDeviceToken(guess))) {
      return this.byVerdict(visit, attempt, ({ status }) => {
        // Where device tokens work too, the upstream may have compared the secret before it met its other lock.
        if (status === 401 || (status === 429 && kind !== "secret" && !secret?.matches(guess))) return "wrong";
        return kind === "secret" && status < 300 && visit.req.method === "POST" ? "right" : "free";
      });
    }
    const outcome = await guard.attempt(attempt, () => secret.matches(guess));
    return outcome.allowed ? { trusted: true } : loginFailure(outcome);
  }

  /** Lets a credential through to be judged upstream. It holds a slot until then, so parallel guesses gain nothing. */
  async byVerdict(
    { req }: Visit,
    attempt: Attempt,
    verdictOf: (heard: Heard) => Verdict,
    refuse = loginFailure,
  ): Promise<Ruling> {
    const { guard, lobby } = this.#shield.site;
    const turn = await guard.begin({ ...attempt, departure: new DepartureOnClose(req.socket) });
    if (!turn.allowed) return refuse(guard.refuse(turn, attempt.client, attempt.route));
    const end = endOnce(turn);
    const settle: Pass["settle"] = (heard) => {
      const verdict = heard ? verdictOf(heard) : "free";
      // Its stream must not be dropped as a stranger's.
      if (verdict === "right") lobby.leave(req.socket);
      return end(verdict);
    };
    return { settle };
  }

  #locked(lock: Lock, client: Client, kind: RouteKind): HttpAnswer {
    return loginFailure(this.#shield.site.guard.refuse(lock, client, kind === "unknown" ? "plugin" : "http"));
  }
}

function offeredOn(visit: Visit, kind: RouteKind): string | undefined {
  const bearer = bearerOf(visit.req.headers.authorization);
  return bearer ?? (kind === "media" ? queryOf(visit)?.get("token")?.trim() || undefined : undefined);
}

export function heardFrom(status: number, headers: Readonly<Record<string, unknown>>): Heard {
  const length = headers["content-length"] ?? UNAUTHORIZED.headers["Content-Length"];
  const isOurs =
    length === UNAUTHORIZED.headers["Content-Length"] &&
    headers["content-type"] === UNAUTHORIZED.headers["Content-Type"];
  return { status, isGatewayRefusal: status === 401 && isOurs };
}

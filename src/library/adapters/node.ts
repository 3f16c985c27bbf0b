import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { tokenDigest } from "../../guard/secret.ts";
import type { Verifier } from "../../limits/verify.ts";
import { authRefusal, type ErrorShape, invalidRequest, writeRefusal } from "../../wire/errors.ts";
import { type HttpAnswer, INTERNAL_ERROR, send, serialize } from "../../wire/http.ts";
import { type CoreMiddleware, runMiddleware } from "../middleware.ts";
import { WardenCore } from "../warden.ts";
import type { Warden, WardenOptions } from "../warden-types.ts";

export type { Check, WardenOptions } from "../warden-types.ts";

type RequestListener = (req: IncomingMessage, res: ServerResponse) => unknown;
type UpgradeListener = (req: IncomingMessage, socket: Duplex, head: Buffer) => unknown;

/** Wraps a listener, which then runs only for requests that are let through. */
export interface Wrapper {
  (listener: RequestListener): RequestListener;
  /**
   * The same for an `upgrade` listener.
   *
   * @example
   * server.on("upgrade", login.upgrade((req, socket, head) => sockets.handleUpgrade(req, socket, head, greet)));
   */
  upgrade(listener: UpgradeListener): UpgradeListener;
}

type Rest = [ServerResponse] | [Duplex, Buffer];
type Listener = (req: IncomingMessage, ...rest: Rest) => unknown;

/** A refusal comes with the error to send, in the gateway protocol's form. */
export type MessageDecision = { readonly allowed: true } | { readonly allowed: false; readonly error: ErrorShape };

export interface NodeWarden extends Warden<IncomingMessage, Wrapper> {
  /**
   * `login` for a credential that arrives in a WebSocket message. `req` is the socket's upgrade request.
   *
   * @example
   * const decision = await warden.loginMessage(req, () => passwordIsRight(user, password), user);
   * if (!decision.allowed) ws.send(JSON.stringify(decision.error));
   */
  loginMessage(req: IncomingMessage, verify: Verifier, account?: string): Promise<MessageDecision>;
  /**
   * `write` for one WebSocket message.
   *
   * @example
   * if ((await warden.writeMessage(req, "settings.save", user)).allowed) save(settings);
   */
  writeMessage(req: IncomingMessage, name: string, caller?: string): Promise<MessageDecision>;
}

const UNKNOWN_CLIENT = { allowed: false, error: invalidRequest("proxy_attribution_required") } as const;

/**
 * Makes wrappers for `node:http` listeners, and checks for `ws` messages.
 *
 * @example
 * const login = createWarden().login({ token: process.env.API_TOKEN });
 * createServer(login((req, res) => res.end("in"))).listen(3000);
 */
export function createWarden(options: WardenOptions = {}): NodeWarden {
  const core = new WardenCore(options);
  const warden = core.adapt<IncomingMessage, Wrapper>((middleware) => {
    const wrap = (listener: RequestListener | UpgradeListener) => guarded(middleware, listener as Listener);
    return Object.assign(wrap, { upgrade: wrap });
  });
  return {
    ...warden,
    async loginMessage(req, verify, account) {
      const client = core.identify(req);
      if (!client) return UNKNOWN_CLIENT;
      const about = subjectOf(verify, account);
      const outcome = await core.guard.attempt(core.attemptOf("login", client, req, req.socket, about), verify);
      return outcome.allowed
        ? outcome
        : { allowed: false, error: outcome.reason === "wrong" ? invalidRequest("unauthorized") : authRefusal(outcome) };
    },
    async writeMessage(req, name, caller) {
      const client = core.identify(req);
      if (!client) return UNKNOWN_CLIENT;
      const decision = await core.guard.spendWrite(name, client, caller);
      return decision.allowed
        ? { allowed: true }
        : { allowed: false, error: writeRefusal(name, decision.retryAfterMs) };
    },
  };
}

/**
 * Each call has a new function, so its source text is what tells a password's check from a one-time code's. Bound
 * functions all have the same text, so their successes clear nothing.
 */
function subjectOf(verify: Verifier, account: unknown): string | undefined {
  const source = String(verify);
  const isNamed = typeof account === "string" || typeof account === "number";
  return isNamed && !source.endsWith("[native code] }") ? `message:${tokenDigest(source)}:${account}` : undefined;
}

function guarded(middleware: CoreMiddleware<IncomingMessage>, listener: Listener): Listener {
  return (req, ...rest) => {
    const [connection] = rest;
    // Node takes its own error listener off a socket that it hands over for an upgrade.
    if (!("writeHead" in connection)) connection.on("error", ignore);
    const fail = (error: Error) => {
      process.emitWarning(error);
      refuse(connection, INTERNAL_ERROR);
    };
    runMiddleware(
      middleware,
      req,
      req,
      connection,
      (refusal) => (refusal ? refuse(connection, refusal) : listener(req, ...rest)),
      fail,
    );
  };
}

function refuse(connection: ServerResponse | Duplex, answer: HttpAnswer): void {
  if ("writeHead" in connection) send(connection, answer, answer.ownHeaders);
  else connection.end(serialize(answer), () => connection.destroy());
}

function ignore(): void {}

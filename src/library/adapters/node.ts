import { type IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { inspect } from "node:util";
import { DepartureOnClose } from "../../limits/departure.ts";
import type { Verifier } from "../../limits/verify.ts";
import { authRefusal, type ErrorShape, invalidRequest, writeRefusal } from "../../wire/errors.ts";
import { INTERNAL_ERROR, send } from "../../wire/http.ts";
import { idOf } from "../check-ids.ts";
import { type Checked, LOGIN } from "../checks.ts";
import {
  type CoreMiddleware,
  type RefusedRequest,
  type RequestDecision,
  runMiddleware,
  runOnRefusal,
} from "../middleware.ts";
import { WardenCore } from "../warden.ts";
import type { CommonOptions, Refusal, Warden } from "../warden-types.ts";
import { addQuota, prepareRefusal } from "./server-response.ts";

export type { Check, LimitOptions, Refusal, WardenEvent } from "../warden-types.ts";

export interface WardenOptions extends CommonOptions<IncomingMessage> {
  /** Answers a refusal, whose status and headers are already set. For an upgrade, `res` writes to its socket. */
  readonly onRefusal?: (refusal: Refusal, req: IncomingMessage, res: ServerResponse) => unknown;
}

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

/**
 * Makes wrappers for `node:http` listeners, and checks for `ws` messages.
 *
 * @example
 * const login = createWarden().login({ token: process.env.API_TOKEN });
 * createServer(login((req, res) => res.end("in"))).listen(3000);
 */
export function createWarden(options: WardenOptions = {}): NodeWarden {
  const core = new WardenCore<IncomingMessage>(options);
  const warden = core.adapt<Wrapper>((middleware) =>
    Object.assign((listener: RequestListener) => guardRequests(middleware, listener, options), {
      upgrade: (listener: UpgradeListener) => guardUpgrades(middleware, listener, options),
    }),
  );
  return {
    ...warden,
    async loginMessage(req, verify, account) {
      const sender = core.clients.identify(req, req);
      const attempt = core.checks.attemptOf(
        messageCheck(verify),
        sender,
        req,
        new DepartureOnClose(req.socket),
        account,
      );
      const outcome = await core.guard.attempt(attempt, verify);
      return outcome.allowed
        ? outcome
        : { allowed: false, error: outcome.reason === "wrong" ? invalidRequest("unauthorized") : authRefusal(outcome) };
    },
    async writeMessage(req, name, caller) {
      const decision = await core.limits.spendWrite(name, core.clients.identify(req, req), caller);
      return decision.allowed
        ? { allowed: true }
        : { allowed: false, error: writeRefusal(name, decision.retryAfterMs) };
    },
  };
}

/**
 * Each call has a new function, so its source text is what tells a password's check from a one-time code's. Bound
 * functions all have the same text, so their successes count for nothing.
 */
function messageCheck(verify: Verifier): Checked {
  const source = String(verify);
  const id = source.endsWith("[native code] }") ? undefined : idOf(`message:${source}`);
  return { kind: LOGIN, name: "message", id, hasOneSecret: false };
}

type Middleware = CoreMiddleware<IncomingMessage>;

function guardRequests(middleware: Middleware, listener: RequestListener, options: WardenOptions): RequestListener {
  return (req, res) => {
    const onDecision = (decision: RequestDecision) => {
      if (decision.quota) addQuota(res, decision.quota);
      return decision.refusal ? refuse(decision, req, res, options) : listener(req, res);
    };
    runMiddleware(middleware, req, req, new DepartureOnClose(res), onDecision, (error) => fail(res, error));
  };
}

function guardUpgrades(middleware: Middleware, listener: UpgradeListener, options: WardenOptions): UpgradeListener {
  return (req, socket, head) => {
    // Node takes its own error listener off a socket that it hands over for an upgrade.
    socket.on("error", () => {});
    const onDecision = (decision: RequestDecision) => {
      if (!decision.refusal) return listener(req, socket, head);
      const res = responseOn(socket, req);
      if (decision.quota) addQuota(res, decision.quota);
      return refuse(decision, req, res, options);
    };
    const onError = (error: Error) => fail(responseOn(socket, req), error);
    runMiddleware(middleware, req, req, new DepartureOnClose(socket), onDecision, onError);
  };
}

/** A response to an upgrade that is not made. The socket closes once it is sent. */
function responseOn(socket: Duplex, req: IncomingMessage): ServerResponse {
  const res = new ServerResponse(req);
  res.shouldKeepAlive = false;
  res.assignSocket(socket as Socket);
  return res.on("finish", () => socket.end(() => socket.destroy()));
}

function refuse(
  refused: RefusedRequest,
  req: IncomingMessage,
  res: ServerResponse,
  { onRefusal }: WardenOptions,
): void {
  if (res.headersSent) return;
  if (!onRefusal) return send(res, refused.answer, refused.answer.ownHeaders);
  prepareRefusal(res, refused);
  runOnRefusal(
    () => onRefusal(refused.refusal, req, res),
    (error) => fail(res, error),
  );
}

function fail(res: ServerResponse, error: Error): void {
  process.emitWarning(error instanceof Error ? error : inspect(error));
  if (res.headersSent) res.destroy();
  else send(res, INTERNAL_ERROR, INTERNAL_ERROR.ownHeaders);
}

import type { ClientRequest, IncomingMessage } from "node:http";
import { LATE_VERDICT_MS } from "../../limits/verify.ts";
import { GATEWAY_STARTING, send } from "../../wire/http.ts";
import { retryAfterMs } from "../../wire/retry-after.ts";
import type { Exchange, Incoming } from "../edge/request.ts";
import { replyFrom } from "./http-cases.ts";
import type { HttpForwarding } from "./http-policy.ts";
import type { Shield } from "./shield.ts";
import { closeIfUnread } from "./stall.ts";
import { endToEnd, PROBE_AFTER_MS } from "./upstream.ts";

const MAX_TRUSTED_WAITING = 1024;

export interface UpstreamRequest {
  readonly request: ClientRequest;
  /** Nobody wants the answer any more. A credential that has gone up still holds its slot until its verdict. */
  abandon(): void;
}

/** Streams a request to the upstream and its answer back. `body` stands in for one that has been read already. */
export function relayHttp(shield: Shield, exchange: Exchange, forwarding: HttpForwarding, body?: string): void {
  const { unauthenticated, clock } = shield.context;
  const { upstream } = shield;
  const { req, res } = exchange;
  const { socket } = req;
  if (socket.destroyed) return void forwarding.settle?.(undefined);
  // The caps on unauthenticated sockets bound all other requests that wait for a slow upstream.
  if (forwarding.trusted && upstream.trustedWaiting >= MAX_TRUSTED_WAITING) return send(res, GATEWAY_STARTING);
  if (forwarding.trusted) unauthenticated.remove(socket);
  else unauthenticated.renew(socket);

  // Always say how long the body is. The upstream would read an unframed body as a second request, and take that for a
  // local client's.
  const length = body === undefined ? req.headers["content-length"] : Buffer.byteLength(body);
  const framing =
    length !== undefined
      ? { "content-length": length }
      : req.headers["transfer-encoding"]
        ? { "transfer-encoding": "chunked" }
        : {};
  const { request, abandon } = askUpstream(shield, exchange, forwarding, framing, (response) => {
    if (res.destroyed || res.headersSent) return void response?.destroy();
    if (!response) return send(res, GATEWAY_STARTING);
    res.once("close", closeIfUnread(socket, clock));
    res.writeHead(response.statusCode ?? 502, endToEnd(response.headers));
    if (response.headers["content-length"] === undefined) res.flushHeaders();
    if (response.errored) res.destroy();
    response.on("error", () => res.destroy()).pipe(res);
  });
  // The socket's deadline runs only while the client is waited for: not while the upstream is behind with an upload, nor
  // from the request's end to the answer's.
  const renew = () => req.readableEnded || unauthenticated.renew(socket);
  const suspend = () => unauthenticated.renew(socket, Number.POSITIVE_INFINITY);
  if (body === undefined) req.on("data", renew).on("resume", renew).on("pause", suspend).on("end", suspend);
  else suspend();
  res.on("close", () => {
    req.off("data", renew).off("resume", renew).off("pause", suspend).off("end", suspend).unpipe(request).resume();
    unauthenticated.keepAlive(req);
    if (!res.writableFinished || !request.writableEnded) abandon();
  });
  if (body !== undefined) return void request.end(body);
  // Node would keep the headers back until the body starts, and the slot would be held for a verdict that cannot come.
  if (forwarding.holdsSlot && Object.keys(framing).length > 0) request.flushHeaders();
  req.pipe(request);
}

/**
 * Sends a request upstream. The verdict is counted before `onAnswer` is called, so a client never sees a failure that
 * has not been counted yet.
 */
export function askUpstream(
  { context, upstream }: Shield,
  incoming: Incoming,
  forwarding: HttpForwarding,
  extraHeaders: object,
  onAnswer: (response: IncomingMessage | undefined) => void,
): UpstreamRequest {
  const headers = { ...upstream.headersFor(incoming), ...extraHeaders };
  if (forwarding.withoutBearer) delete headers.authorization;
  let request: ClientRequest;
  try {
    request = upstream.request(incoming.req.method, incoming.req.url, headers);
  } catch (error) {
    void forwarding.settle?.(undefined);
    throw error;
  }

  if (forwarding.trusted) upstream.trustedWaiting++;
  let answered = false;
  let abandoned = false;
  let holdsSlot = forwarding.holdsSlot ?? false;
  let cancelLateTimer: (() => void) | undefined;
  const abandon = () => {
    if (answered || !holdsSlot) return void request.destroy();
    if (abandoned) return;
    abandoned = true;
    cancelLateTimer = context.clock.after(LATE_VERDICT_MS, () => request.destroy());
    onAnswer(undefined);
  };
  // A slow answer may be a long job. Only an upstream that fails its probe too is given up on.
  const checkAlive = async () => {
    const isAlive = await upstream.probe();
    if (answered) return;
    // OpenClaw checks its secret before a plugin runs. If it is alive and has not refused by now, the plugin has the request.
    if (isAlive && holdsSlot && forwarding.mayBeLongPoll) {
      holdsSlot = false;
      void forwarding.settle?.(undefined);
    }
    if (!isAlive || abandoned) abandon();
    cancelTimer = context.clock.after(PROBE_AFTER_MS, () => void checkAlive());
  };
  let cancelTimer = context.clock.after(PROBE_AFTER_MS, () => void checkAlive());

  const answer = async (response?: IncomingMessage) => {
    if (answered) return;
    answered = true;
    if (forwarding.trusted) upstream.trustedWaiting--;
    cancelTimer();
    cancelLateTimer?.();
    response?.on("error", () => {});
    const waitMs = response?.statusCode === 429 && forwarding.settle ? retryAfterMs(response) : undefined;
    if (waitMs !== undefined) upstream.locks.note(incoming.client.address, waitMs);
    await forwarding.settle?.(response && replyFrom(response.statusCode ?? 0, response.headers));
    if (abandoned) response?.destroy();
    else onAnswer(response);
  };
  const answerSafely = (response?: IncomingMessage) => void answer(response).catch(() => incoming.req.socket.destroy());
  request.on("response", answerSafely);
  if (headers.upgrade)
    request.on("upgrade", (response, socket, head) => {
      socket.on("error", () => {});
      if (head.length > 0) socket.unshift(head);
      answerSafely(response);
    });
  request.on("error", () => {
    if (!incoming.req.socket.destroyed) void upstream.probe();
    answerSafely();
  });
  request.on("close", () => answerSafely());
  return { request, abandon };
}

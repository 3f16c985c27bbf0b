import type { ClientRequest, IncomingMessage } from "node:http";
import { LATE_VERDICT_MS } from "../../limits/attempt.ts";
import { GATEWAY_STARTING, send } from "../../wire/http.ts";
import { retryAfterMs } from "../../wire/retry-after.ts";
import type { Exchange, Visit } from "../edge/request.ts";
import type { Shield } from "./context.ts";
import { heardFrom, type Pass } from "./http-policy.ts";
import { closeIfUnread } from "./stall.ts";
import { endToEnd, UPSTREAM_PATIENCE_MS } from "./upstream.ts";

export interface UpstreamRequest {
  readonly request: ClientRequest;
  /** Nobody wants the answer any more. A credential that has gone up still holds its slot until its verdict. */
  abandon(): void;
}

/** Streams a request to the upstream and its answer back. `body` stands in for one that has been read already. */
export function relayHttp(shield: Shield, exchange: Exchange, pass: Pass, body?: string): void {
  const { lobby, clock } = shield.site;
  const { req, res } = exchange;
  const { socket } = req;
  if (socket.destroyed) return void pass.settle?.(undefined);
  if (pass.trusted) lobby.leave(socket);

  // The framing is always stated. A body sent without it would be read upstream as a second request, and a local one.
  const length = body === undefined ? req.headers["content-length"] : Buffer.byteLength(body);
  const framing =
    length !== undefined
      ? { "content-length": length }
      : req.headers["transfer-encoding"]
        ? { "transfer-encoding": "chunked" }
        : {};
  const { request, abandon } = askUpstream(shield, exchange, pass, framing, (response) => {
    if (res.destroyed || res.headersSent) return void response?.destroy();
    if (!response) return send(res, GATEWAY_STARTING);
    res.once("close", closeIfUnread(socket, clock));
    res.writeHead(response.statusCode ?? 502, endToEnd(response.headers));
    if (response.headers["content-length"] === undefined) res.flushHeaders();
    if (response.errored) res.destroy();
    response.on("error", () => res.destroy()).pipe(res);
  });
  // An upload may go on while it moves. Once it has arrived whole, its answer may take as long as the upstream likes.
  req.on("data", () => lobby.renew(socket));
  request.on("finish", () => lobby.renew(socket, Number.POSITIVE_INFINITY));
  res.on("close", () => {
    request.removeAllListeners("finish");
    lobby.renew(socket);
    req.removeAllListeners("data").unpipe(request).resume();
    if (!res.writableFinished || !request.writableEnded) abandon();
  });
  if (body !== undefined) return void request.end(body);
  // Node would keep the headers back until the body starts, and the slot would be held for a verdict that cannot come.
  if (pass.settle && Object.keys(framing).length > 0) request.flushHeaders();
  req.pipe(request);
}

/** Starts a request, settles its pass, and only then tells `onAnswer`, so that a failure counts before it is seen. */
export function askUpstream(
  { site, upstream }: Shield,
  visit: Visit,
  pass: Pass,
  extraHeaders: object,
  onAnswer: (response: IncomingMessage | undefined) => void,
): UpstreamRequest {
  const headers = { ...upstream.headersFor(visit), ...extraHeaders };
  if (pass.withoutBearer) delete headers.authorization;
  let request: ClientRequest;
  try {
    request = upstream.request(visit.req.method, visit.req.url, headers);
  } catch (error) {
    void pass.settle?.(undefined);
    throw error;
  }

  let answered = false;
  let abandoned = false;
  const abandon = () => {
    if (answered || !pass.settle) return void request.destroy();
    if (abandoned) return;
    abandoned = true;
    cancelTimer();
    cancelTimer = site.clock.after(LATE_VERDICT_MS, () => request.destroy());
    onAnswer(undefined);
  };
  // A slow answer may be a long job. Only an upstream that fails its probe too is given up on.
  const checkAlive = async () => {
    const isAlive = await upstream.probe();
    if (answered || abandoned) return;
    if (isAlive) cancelTimer = site.clock.after(UPSTREAM_PATIENCE_MS, () => void checkAlive());
    else abandon();
  };
  let cancelTimer = site.clock.after(UPSTREAM_PATIENCE_MS, () => void checkAlive());

  const answer = async (response?: IncomingMessage) => {
    if (answered) return;
    answered = true;
    cancelTimer();
    response?.on("error", () => {});
    const waitMs = response?.statusCode === 429 && (pass.settle || pass.trusted) ? retryAfterMs(response) : undefined;
    if (waitMs !== undefined) upstream.noteLock(visit.client.address, waitMs);
    if (pass.trusted && response?.statusCode === 401) upstream.noteStaleSecret();
    await pass.settle?.(response && heardFrom(response.statusCode ?? 0, response.headers));
    if (abandoned) response?.destroy();
    else onAnswer(response);
  };
  const answerSafely = (response?: IncomingMessage) => void answer(response).catch(() => visit.req.socket.destroy());
  request.on("response", answerSafely);
  if (headers.upgrade)
    request.on("upgrade", (response, socket, head) => {
      socket.on("error", () => {});
      if (head.length > 0) socket.unshift(head);
      answerSafely(response);
    });
  request.on("error", () => {
    if (!visit.req.socket.destroyed) void upstream.probe();
    answerSafely();
  });
  request.on("close", () => answerSafely());
  return { request, abandon };
}

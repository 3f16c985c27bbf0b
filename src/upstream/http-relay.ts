import type { ClientRequest, IncomingMessage } from "node:http";
import type { Exchange, Visit } from "../gateway/exchange.ts";
import { GATEWAY_STARTING, send } from "../wire/http.ts";
import { retryAfterMs } from "../wire/wait.ts";
import { heardFrom, type Pass } from "./http-policy.ts";
import type { Shield } from "./shield.ts";
import { endToEnd, UPSTREAM_PATIENCE_MS } from "./upstream.ts";

const VERDICT_GRACE_MS = 1000;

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
  const request = askUpstream(shield, exchange, pass, framing, (response) => {
    if (res.destroyed || res.headersSent) return void response?.destroy();
    if (!response) return send(res, GATEWAY_STARTING);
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
    if (res.writableFinished && request.writableEnded) return;
    // A guess that has gone up is still counted if its sender leaves, as long as the verdict is prompt.
    if (pass.settle && !res.headersSent) clock.after(VERDICT_GRACE_MS, () => request.destroy());
    else request.destroy();
  });
  if (body === undefined) req.pipe(request);
  else request.end(body);
}

/** Starts a request, settles its pass, and only then tells `onAnswer`, so that a failure counts before it is seen. */
export function askUpstream(
  { site, upstream }: Shield,
  visit: Visit,
  pass: Pass,
  extraHeaders: object,
  onAnswer: (response: IncomingMessage | undefined) => void,
): ClientRequest {
  const headers = { ...upstream.headersFor(visit), ...extraHeaders };
  if (pass.withoutBearer) delete headers.authorization;
  const request = upstream.request(visit.req.method, visit.req.url, headers);

  // A slow answer may be a long job. Only an upstream that fails its probe too is given up on.
  const checkAlive = async () => {
    if (!(await upstream.probe())) request.destroy();
    else if (!answered) cancelCheck = site.clock.after(UPSTREAM_PATIENCE_MS, () => void checkAlive());
  };
  let cancelCheck = site.clock.after(UPSTREAM_PATIENCE_MS, () => void checkAlive());
  let answered = false;

  const answer = async (response?: IncomingMessage) => {
    if (answered) return;
    answered = true;
    cancelCheck();
    response?.on("error", () => {});
    const waitMs = response?.statusCode === 429 && (pass.settle || pass.trusted) ? retryAfterMs(response) : undefined;
    if (waitMs !== undefined) upstream.noteLock(visit.client.address, waitMs);
    if (pass.trusted && response?.statusCode === 401) upstream.noteStaleSecret();
    await pass.settle?.(response && heardFrom(response.statusCode ?? 0, response.headers));
    onAnswer(response);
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
  return request.on("close", () => answerSafely());
}

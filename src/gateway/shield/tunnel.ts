import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { Upgrade } from "../edge/request.ts";
import type { HttpForwarding } from "./http-policy.ts";
import { askUpstream } from "./http-relay.ts";
import type { Shield } from "./shield.ts";
import { closeIfUnread } from "./stall.ts";
import { endToEnd } from "./upstream.ts";

/** The gateway protocol speaks first, at once. A server that is silent for this long is something else. */
const LISTEN_MS = 250;
const CHALLENGE = '"connect.challenge"';
const SNIFFED_BYTES = 128;

/** After the last two the client has been sent nothing. */
export type TunnelResult = "tunnelled" | "refused" | "gateway" | "unanswered";

/**
 * Carries an upgrade as bytes. Unless `isKnownOther`, it first listens for the gateway's challenge: the gateway answers
 * on any path that no plugin claims, and bytes to it would get around every check.
 */
export async function tunnel(
  shield: Shield,
  upgrade: Upgrade,
  forwarding: HttpForwarding,
  isKnownOther: boolean,
): Promise<TunnelResult> {
  const { req, socket, head } = upgrade;
  // With no compression agreed, a challenge cannot hide.
  if (!isKnownOther) delete req.headers["sec-websocket-extensions"];
  const response = await new Promise<IncomingMessage | undefined>((resolve) =>
    askUpstream(
      shield,
      upgrade,
      forwarding,
      { connection: "Upgrade", upgrade: req.headers.upgrade },
      resolve,
    ).request.end(),
  );
  if (!response) return "unanswered";
  const upstreamSide = response.socket;
  if (socket.destroyed) {
    upstreamSide.destroy();
    return "refused";
  }
  socket.once("close", closeIfUnread(req.socket, shield.context.clock));
  if (response.statusCode !== 101) {
    socket.write(headOf(response, { ...endToEnd(response.headers), connection: "close" }));
    response.pipe(socket).resume();
    socket.on("close", () => response.destroy());
    return "refused";
  }

  if (!isKnownOther && (await firstBytes(upstreamSide)).includes(CHALLENGE)) {
    upstreamSide.destroy();
    return "gateway";
  }
  shield.context.unauthenticated.remove(socket);
  socket.write(headOf(response, response.headers));
  if (head.length > 0) socket.unshift(head);
  if (!isKnownOther) cutOffIfChallenged(upstreamSide, socket);
  join(socket, upstreamSide);
  join(upstreamSide, socket);
  return "tunnelled";
}

function headOf({ statusCode = 502 }: IncomingMessage, headers: object): string {
  const lines = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((value) => `${name}: ${value}\r\n`),
  );
  return `HTTP/1.1 ${statusCode} ${STATUS_CODES[statusCode] ?? ""}\r\n${lines.join("")}\r\n`;
}

/** Looks at what the upstreamSide end says first, without taking it. */
function firstBytes(upstreamSide: Duplex): Promise<Buffer> {
  return new Promise((resolve) => {
    const finish = (chunk: Buffer = Buffer.alloc(0)) => {
      clearTimeout(timer);
      upstreamSide.off("data", finish).pause();
      if (chunk.length > 0) upstreamSide.unshift(chunk);
      resolve(chunk.subarray(0, SNIFFED_BYTES));
    };
    const timer = setTimeout(finish, LISTEN_MS);
    upstreamSide.on("data", finish);
  });
}

/** A gateway that was too busy to speak in time is still caught, before any verdict of its own gets through. */
function cutOffIfChallenged(upstreamSide: Duplex, clientSide: Duplex): void {
  let opening = "";
  const sniff = (chunk: Buffer) => {
    opening += chunk.toString("latin1", 0, SNIFFED_BYTES);
    if (opening.includes(CHALLENGE)) clientSide.destroy();
    if (opening.length >= SNIFFED_BYTES) upstreamSide.off("data", sniff);
  };
  upstreamSide.on("data", sniff);
}

function join(from: Duplex, to: Duplex): void {
  if (from.destroyed) to.destroy();
  from.on("close", () => (from.readableEnded ? to.end() : to.destroy())).pipe(to);
}

import { randomUUID } from "node:crypto";
import { originProblem } from "../../identity/origin.ts";
import { DepartureOnClose } from "../../limits/departure.ts";
import { type ConnectParams, relayedConnectSchema } from "../../wire/connect.ts";
import { type Challenge, proofError } from "../../wire/device-proof.ts";
import { STARTING } from "../../wire/errors.ts";
import { challengeFrame, type RequestFrame } from "../../wire/frames.ts";
import type { Handshake } from "../edge/handshake.ts";
import { isBrowserExtension } from "../edge/refused-page.ts";
import type { Incoming } from "../edge/request.ts";
import { invalidConnect, refuseOrigin } from "../edge/screen-connect.ts";
import { type ConnectForwarding, judgeConnect, lockOnConnect } from "./connect-policy.ts";
import { forwardConnect } from "./forward-connect.ts";
import { passClose } from "./frame-relay.ts";
import type { Shield } from "./shield.ts";
import type { UpstreamSocket } from "./upstream-socket.ts";
import type { UpstreamSockets } from "./upstream-sockets.ts";

/** One client's socket, from the challenge until its frames flow to the upstream. */
export class ShieldedConnection {
  readonly #shield: Shield;
  readonly #sockets: UpstreamSockets;
  readonly #incoming: Incoming;
  readonly #handshake: Handshake;
  /** The upstream socket that is this client's own. */
  #upstreamSocket: UpstreamSocket | undefined;
  /** A socket that is held for a device at this address. This client was sent its challenge, and may yet take it. */
  #offered: UpstreamSocket | undefined;
  #challenge: Challenge = { nonce: randomUUID(), ts: Date.now() };
  #upstreamFailed = false;
  /** False if closing the upstream socket now would count against the client as waste. */
  #wasWorthItsSocket = false;

  constructor(shield: Shield, sockets: UpstreamSockets, incoming: Incoming, handshake: Handshake) {
    this.#shield = shield;
    this.#sockets = sockets;
    this.#incoming = incoming;
    this.#handshake = handshake;
    const greeted = this.#greet();
    handshake.onConnect = (frame, data) =>
      greeted ? greeted.then(() => this.#connect(frame, data)) : this.#connect(frame, data);
    handshake.ws.once("close", (code, reason) => this.#closeUpstreamSocket(code, reason));
  }

  #greet(): Promise<void> | undefined {
    const { client, req } = this.#incoming;
    const { origin, host } = req.headers;
    // A refused page would use up its visitor's share of upstream sockets.
    const isRefused =
      origin !== undefined &&
      !isBrowserExtension(origin) &&
      originProblem(origin, host, client.loopback, this.#shield.context.settings.origins) !== undefined;
    if (!isRefused && this.#sockets.mayOpenEagerly(client)) return this.#greetFromUpstream();
    this.#offered = this.#sockets.offerTo(this.#incoming);
    this.#sendChallenge(this.#offered);
    return undefined;
  }

  async #greetFromUpstream(): Promise<void> {
    const { upstream } = this.#shield;
    this.#upstreamSocket =
      upstream.isReachable || (await upstream.checkReachable()) ? await this.#sockets.open(this.#incoming) : undefined;
    this.#upstreamFailed = !this.#upstreamSocket;
    if (this.#handshake.isOpen) this.#sendChallenge(this.#upstreamSocket);
    else this.#closeUpstreamSocket();
  }

  #sendChallenge(socket: UpstreamSocket | undefined): void {
    this.#challenge = socket?.challenge ?? this.#challenge;
    this.#handshake.ws.send(socket?.challengeFrame ?? challengeFrame(this.#challenge.nonce, this.#challenge.ts));
  }

  #closeUpstreamSocket(code = 1006, reason: Buffer = Buffer.alloc(0)): void {
    if (!this.#upstreamSocket) return;
    if (!this.#wasWorthItsSocket) this.#sockets.noteWaste(this.#incoming.client);
    passClose(this.#upstreamSocket.ws, code, reason);
    this.#upstreamSocket = undefined;
  }

  #connect(frame: RequestFrame, data: Buffer): unknown {
    const handshake = this.#handshake;
    const parsed = relayedConnectSchema.safeParse(frame.params);
    if (!parsed.success) return handshake.refuse(invalidConnect(parsed.error, frame.params));
    const refusal =
      (isBrowserExtension(handshake.headers.origin)
        ? undefined
        : refuseOrigin(this.#shield.context, handshake, parsed.data)) ??
      lockOnConnect(this.#shield, parsed.data, handshake.client);
    if (refusal instanceof Promise) return refusal.then((error) => handshake.refuse(error));
    return refusal ? handshake.refuse(refusal) : this.#judge(frame, data, parsed.data);
  }

  async #judge(frame: RequestFrame, data: Buffer, params: ConnectParams): Promise<void> {
    const handshake = this.#handshake;
    const { upstream } = this.#shield;
    const socketHasClosed = this.#upstreamSocket && this.#upstreamSocket.ws.readyState !== this.#upstreamSocket.ws.OPEN;
    // While the upstream is down no credential is compared, so nothing is counted and a guesser learns nothing.
    if (
      this.#upstreamFailed ||
      socketHasClosed ||
      (!this.#upstreamSocket && !upstream.isReachable && !(await upstream.checkReachable()))
    ) {
      this.#wasWorthItsSocket = true;
      return handshake.refuse(STARTING);
    }
    const departure = new DepartureOnClose(this.#incoming.req.socket);
    const forwarding =
      proofError(params, this.#challenge) ?? (await judgeConnect(this.#shield, params, handshake.client, departure));
    if ("code" in forwarding) return handshake.refuse(forwarding);
    await this.#forward(frame, data, params, forwarding).finally(() => forwarding.settle(undefined));
  }

  async #forward(
    frame: RequestFrame,
    data: Buffer,
    params: ConnectParams,
    forwarding: ConnectForwarding,
  ): Promise<void> {
    const handshake = this.#handshake;
    this.#wasWorthItsSocket = forwarding.credential === "known";
    this.#upstreamSocket ??= await this.#socketAfterConnect(params, forwarding.credential);
    if (this.#upstreamSocket?.ws.readyState === handshake.ws.OPEN && handshake.isOpen) {
      // Unset while the connect is judged. Otherwise a client that hangs up would close the socket, and its guess would
      // go uncounted.
      const socket = this.#upstreamSocket;
      this.#upstreamSocket = undefined;
      const connect = { id: frame.id, frame: forwarding.withoutPassword ? withoutPassword(frame) : data };
      const accepted = await forwardConnect(this.#shield, handshake, socket, connect, forwarding);
      this.#wasWorthItsSocket ||= accepted;
      this.#upstreamSocket = socket;
      if (handshake.ws.readyState === handshake.ws.CLOSED) this.#closeUpstreamSocket();
      return;
    }
    this.#closeUpstreamSocket();
    handshake.refuse(STARTING);
  }

  /**
   * Finds an upstream socket for a client that got none when it opened. A device has signed our challenge, which a new
   * socket would reject, so the new socket is held for the device's next try.
   */
  async #socketAfterConnect(
    { device }: ConnectParams,
    credential: ConnectForwarding["credential"],
  ): Promise<UpstreamSocket | undefined> {
    const sockets = this.#sockets;
    const incoming = this.#incoming;
    const trusted = credential === "known";
    const taken =
      device && this.#offered && credential !== "none"
        ? sockets.takeHeld(incoming, this.#offered, device.id, trusted)
        : undefined;
    if (taken || credential === "none" || !(trusted || sockets.mayOpenOnRequest(incoming.client))) return taken;
    if (!device) return sockets.open(incoming);
    await sockets.holdFor(incoming, device.id);
    return undefined;
  }
}

function withoutPassword(frame: RequestFrame): string {
  const params = frame.params as ConnectParams;
  return JSON.stringify({ ...frame, params: { ...params, auth: { ...params.auth, password: undefined } } });
}

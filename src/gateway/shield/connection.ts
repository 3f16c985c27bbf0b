import { randomUUID } from "node:crypto";
import { andThen } from "../../common/eventually.ts";
import type { Client } from "../../identity/client.ts";
import { originProblem } from "../../identity/origin.ts";
import { DepartureOnClose } from "../../limits/departure.ts";
import { type ConnectParams, relayedConnectSchema, senderOf } from "../../wire/connect.ts";
import { type Challenge, proofError } from "../../wire/device-proof.ts";
import { isError, STARTING } from "../../wire/errors.ts";
import { challengeFrame, type RequestFrame } from "../../wire/frames.ts";
import type { Handshake } from "../edge/handshake.ts";
import { isBrowserExtension } from "../edge/refused-page.ts";
import type { Incoming } from "../edge/request.ts";
import { invalidConnect, refuseOrigin } from "../edge/screen-connect.ts";
import { asDevice, type ConnectForwarding, judgeConnect, lockOnConnect } from "./connect-policy.ts";
import { forwardConnect } from "./forward-connect.ts";
import { passClose } from "./frame-relay.ts";
import type { Shield } from "./shield.ts";
import type { UpstreamSocket } from "./upstream-socket.ts";
import type { UpstreamSockets } from "./upstream-sockets.ts";

const ROUTE = "connect";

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
  #unlistIdle: (() => void) | undefined;
  /** The id of the known device that has signed the connect, if one has. */
  #knownDevice: string | undefined;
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
    const isUp = upstream.isReachable || (await upstream.checkReachable());
    this.#upstreamSocket = isUp ? await this.#excused(this.#sockets.open(this.#incoming)) : undefined;
    this.#upstreamFailed = !this.#upstreamSocket;
    if (!this.#handshake.isOpen) {
      if (isUp && this.#upstreamFailed) this.#sockets.noteWaste(this.#incoming.client);
      return this.#closeUpstreamSocket();
    }
    this.#sendChallenge(this.#upstreamSocket);
    if (this.#upstreamSocket) this.#unlistIdle = this.#sockets.listIdle(() => this.#closeUpstreamSocket());
  }

  /** Time spent waiting for the upstream does not run towards the client's deadline. */
  #excused<Result>(waiting: Promise<Result>): Promise<Result> {
    return this.#shield.context.unauthenticated.excuse(this.#handshake.socket, waiting);
  }

  #sendChallenge(socket: UpstreamSocket | undefined): void {
    this.#challenge = socket?.challenge ?? this.#challenge;
    this.#handshake.ws.send(socket?.challengeFrame ?? challengeFrame(this.#challenge.nonce, this.#challenge.ts));
  }

  #closeUpstreamSocket(code = 1006, reason: Buffer = Buffer.alloc(0)): void {
    this.#unlistIdle?.();
    if (!this.#upstreamSocket) return;
    if (!this.#wasWorthItsSocket) this.#sockets.noteWaste(this.#incoming.client);
    passClose(this.#upstreamSocket.ws, code, reason);
    this.#upstreamSocket.release();
    this.#upstreamSocket = undefined;
  }

  #connect(frame: RequestFrame, data: Buffer): unknown {
    const shield = this.#shield;
    const handshake = this.#handshake;
    this.#unlistIdle?.();
    const parsed = relayedConnectSchema.safeParse(frame.params);
    if (!parsed.success) return handshake.refuse(invalidConnect(parsed.error, frame.params));
    const params = parsed.data;
    const badOrigin = isBrowserExtension(handshake.headers.origin)
      ? undefined
      : refuseOrigin(shield.context, handshake, params);
    if (badOrigin) return andThen(badOrigin, (error) => handshake.refuse(error));

    // A signature costs far more to check than a lock. Only a known device's is checked first, since it has its own.
    const claimed = params.device && shield.devices.has(params.device.id) ? params.device.id : undefined;
    const forgery = claimed ? proofError(params, this.#challenge) : undefined;
    this.#knownDevice = forgery ? undefined : claimed;
    const client = this.#knownDevice ? asDevice(shield, handshake.client, this.#knownDevice) : handshake.client;
    const refusal = lockOnConnect(shield, params, { client, route: ROUTE }) ?? forgery;
    return refusal ? handshake.refuse(refusal) : this.#judge(frame, data, params, client);
  }

  async #judge(frame: RequestFrame, data: Buffer, params: ConnectParams, client: Client): Promise<void> {
    const shield = this.#shield;
    const handshake = this.#handshake;
    // While the upstream is down no credential is compared, so nothing is counted and a guesser learns nothing.
    if (await this.#isUpstreamDown()) {
      this.#wasWorthItsSocket = true;
      return handshake.refuse(STARTING);
    }
    const badProof = this.#knownDevice ? undefined : proofError(params, this.#challenge);
    if (badProof) return handshake.refuse(badProof);
    const connecting = { client, route: ROUTE, ...senderOf(params), departure: new DepartureOnClose(handshake.socket) };
    const decision = await this.#excused(judgeConnect(shield, params, connecting));
    if (!isError(decision))
      return this.#forward(frame, data, params, decision).finally(() => decision.settle(undefined));
    if (this.#knownDevice && !decision.retryable) shield.devices.noteRefusal(this.#knownDevice);
    handshake.refuse(decision);
  }

  async #isUpstreamDown(): Promise<boolean> {
    const { upstream } = this.#shield;
    if (this.#upstreamSocket) return this.#upstreamSocket.ws.readyState !== this.#upstreamSocket.ws.OPEN;
    return this.#upstreamFailed || !(upstream.isReachable || (await upstream.checkReachable()));
  }

  async #forward(
    frame: RequestFrame,
    data: Buffer,
    params: ConnectParams,
    forwarding: ConnectForwarding,
  ): Promise<void> {
    const handshake = this.#handshake;
    this.#wasWorthItsSocket = forwarding.credential === "known";
    this.#upstreamSocket ??= await this.#excused(this.#socketAfterConnect(params, forwarding.credential));
    if (this.#upstreamSocket?.ws.readyState === handshake.ws.OPEN && handshake.isOpen) {
      // Unset while the connect is judged. Otherwise a client that hangs up would close the socket, and its guess would
      // go uncounted.
      const socket = this.#upstreamSocket;
      this.#upstreamSocket = undefined;
      const sent = forwarding.withoutPassword ? withoutPassword(frame) : data;
      const connect = { id: frame.id, frame: sent, deviceId: params.device?.id };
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
    const trusted = credential === "known" || this.#knownDevice !== undefined;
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

import type { Socket } from "node:net";
import { type ServerOptions, type WebSocket, WebSocketServer } from "ws";
import { parseJson } from "../../common/json.ts";
import { messageOf } from "../../common/text.ts";
import type { Client } from "../../identity/client.ts";
import { NOT_A_CONNECT } from "../../wire/connect-errors.ts";
import { type ErrorShape, STARTING } from "../../wire/errors.ts";
import { CLOSES, type Close, closeFor, isRequest, type RequestFrame, responseFrame } from "../../wire/frames.ts";
import type { GatewayContext } from "./context.ts";
import { INPUT_LIMITS } from "./input-limits.ts";
import type { Upgrade } from "./request.ts";

export type FrameListener = (data: Buffer, isBinary: boolean) => void;

/**
 * A ping that waits behind megabytes of output is answered too late. So one goes out after each so many bytes, and a
 * slow reader shows that it is alive as it reads.
 */
export const PING_EVERY_BYTES = 256 * 1024;

const acceptor = new WebSocketServer({
  noServer: true,
  clientTracking: false,
  autoPong: false,
  maxPayload: INPUT_LIMITS.frameBytesBeforeAuth,
  maxBufferedChunks: INPUT_LIMITS.framePiecesBeforeAuth,
  maxFragments: INPUT_LIMITS.framePiecesBeforeAuth,
} as ServerOptions);

/** A WebSocket from its upgrade until its connect is answered. */
export class Handshake {
  readonly ws: WebSocket;
  /** The connection under `ws`. */
  readonly socket: Socket;
  readonly client: Client;
  readonly headers: Upgrade["req"]["headers"];
  /** Set by the backend. It is called with the first frame, parsed and as bytes, if that is a `connect` request. */
  onConnect: (frame: RequestFrame, data: Buffer) => unknown = () => {};
  readonly #context: GatewayContext;
  readonly #generation: number;
  #frames = 0;
  #connectId: string | undefined;
  #backlog: [data: Buffer, isBinary: boolean][] = [];
  #onFrame: FrameListener = this.#takeEarly;

  /** Completes the upgrade. A request that is no WebSocket handshake gets its 400 from `ws`, and `onOpen` is not called. */
  static accept(context: GatewayContext, upgrade: Upgrade, onOpen: (handshake: Handshake) => void): void {
    acceptor.handleUpgrade(upgrade.req, upgrade.socket, upgrade.head, (ws) =>
      onOpen(new Handshake(context, upgrade, ws)),
    );
  }

  private constructor(context: GatewayContext, { req, socket, client }: Upgrade, ws: WebSocket) {
    this.ws = ws;
    this.client = client;
    this.headers = req.headers;
    this.#context = context;
    this.socket = req.socket;
    this.#generation = context.generation;
    context.unauthenticated.onTimeout(socket, () => this.close(CLOSES.normal));
    // `ws` has already closed the socket with the right code by the time it reports a bad frame.
    ws.on("error", ignore);
    ws.on("ping", answerPing).on("ping", this.#countFrame).on("pong", this.#countFrame);
    ws.on("message", (data: Buffer, isBinary) => this.#safely(() => this.#onFrame(data, isBinary)));
  }

  get isOpen(): boolean {
    return this.ws.readyState === this.ws.OPEN;
  }

  /** Whether a restart, or a change of who may connect, has come since this socket opened. */
  get isOutdated(): boolean {
    return !this.#context.ready || this.#generation !== this.#context.generation;
  }

  refuse(error: ErrorShape): void {
    if (!this.isOpen) return;
    // Corked, so that the response and the close leave in one write.
    this.socket.cork();
    if (this.#connectId !== undefined) this.ws.send(responseFrame(this.#connectId, { ok: false, error }));
    this.close(closeFor(error));
    this.socket.uncork();
  }

  close([code, reason]: Close): void {
    this.#backlog = [];
    this.ws.close(code, reason);
  }

  /**
   * Marks the socket as authenticated: the limits on unauthenticated input end, and every frame goes to `onFrame`,
   * starting with those that arrived during the connect.
   */
  admit(onFrame: FrameListener): void {
    this.#context.unauthenticated.remove(this.socket);
    // `ws` has no public way to change these on an open socket.
    const { frameBytes, framePieces } = INPUT_LIMITS;
    const limits = { _maxPayload: frameBytes, _maxFragments: framePieces, _maxBufferedChunks: framePieces };
    Object.assign((this.ws as unknown as { _receiver: object })._receiver, limits);
    this.ws.off("ping", this.#countFrame).off("pong", this.#countFrame);
    this.#onFrame = onFrame;
    for (const [data, isBinary] of this.#backlog.splice(0)) onFrame(data, isBinary);
  }

  readonly #countFrame = (): void => {
    if (++this.#frames === INPUT_LIMITS.framesBeforeAuth) this.ws.terminate();
  };

  #takeEarly(data: Buffer, isBinary: boolean): unknown {
    this.#countFrame();
    if (!this.isOpen) return;
    if (this.#connectId !== undefined) {
      if (this.#backlog.push([data, isBinary]) > INPUT_LIMITS.framesBehindConnect) this.close(CLOSES.tooManyFrames);
      return;
    }
    const frame = parseJson(data.toString());
    if (!isRequest(frame)) return this.close(frame === undefined ? CLOSES.normal : CLOSES.invalidFrame);
    this.#connectId = frame.id;
    if (frame.method !== "connect") return this.refuse(NOT_A_CONNECT);
    return this.isOutdated ? this.refuse(STARTING) : this.onConnect(frame, data);
  }

  #safely(task: () => unknown): void {
    try {
      const result = task();
      if (result instanceof Promise) result.catch((error) => this.#fail(error));
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    this.#context.log("error", "connection failed", { error: messageOf(error) });
    this.close(CLOSES.internalError);
  }
}

const pongIsOnItsWay = new WeakSet<WebSocket>();

/** One pong at a time, so that a client which pings and never reads cannot pile them up. */
function answerPing(this: WebSocket, data: Buffer): void {
  if (this.readyState !== this.OPEN || (this.bufferedAmount > 0 && pongIsOnItsWay.has(this))) return;
  pongIsOnItsWay.add(this);
  this.pong(data, false, () => pongIsOnItsWay.delete(this));
}

function ignore(): void {}

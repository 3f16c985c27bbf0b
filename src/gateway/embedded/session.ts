import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import { hasMoreValuesThan, isRecord, parseJson } from "../../common/json.ts";
import type { Client } from "../../identity/client.ts";
import { INVALID_FRAME, SECOND_CONNECT } from "../../wire/errors.ts";
import { CLOSES, type Close, isRequest, type Reply, responseFrame } from "../../wire/frames.ts";
import type { Handshake } from "../edge/handshake.ts";
import { INPUT_LIMITS } from "../edge/input-limits.ts";
import type { Admission } from "./admission.ts";
import type { Dispatcher } from "./methods.ts";
import { Outbox } from "./outbox.ts";

const FRAMES_PER_TURN = 256;

/** One authenticated WebSocket connection. */
export class Session {
  readonly admission: Admission;
  readonly client: Client;
  /** Kept to tell whether a later config still allows its `Origin`. */
  readonly headers: { readonly origin?: string | undefined; readonly host?: string | undefined };
  readonly #ws: WebSocket;
  readonly #socket: Socket;
  readonly #outbox: Outbox;
  readonly #dispatcher: Dispatcher;
  #frames = 0;
  #eventCount = 0;
  #closing = false;
  #bytesReadAtPing = -1;

  constructor({ ws, socket, client, headers }: Handshake, admission: Admission, dispatcher: Dispatcher) {
    this.#ws = ws;
    this.#socket = socket;
    this.#outbox = new Outbox(ws);
    this.admission = admission;
    this.client = client;
    this.headers = { origin: headers.origin, host: headers.host };
    this.#dispatcher = dispatcher;
  }

  readonly receive = (data: Buffer): void => {
    if (++this.#frames % FRAMES_PER_TURN === 0) this.#yieldTurn();
    if (this.#closing) return;
    if (hasMoreValuesThan(data, INPUT_LIMITS.valuesPerFrame)) return this.close(CLOSES.tooManyValues);
    const frame = parseJson(data.toString());
    if (!isRequest(frame)) {
      const id = isRecord(frame) && typeof frame.id === "string" && frame.id ? frame.id : "invalid";
      return this.send(responseFrame(id, { ok: false, error: INVALID_FRAME }));
    }
    const { id, method, params } = frame;
    if (method === "connect") return this.send(responseFrame(id, { ok: false, error: SECOND_CONNECT }));
    const reply = this.#dispatcher.call(method, params, this.admission.caller, this.client);
    if (reply instanceof Promise) void reply.then((later) => this.#reply(id, method, later));
    else this.#reply(id, method, reply);
  };

  /** `fields` is the event's name and payload as JSON text, serialized once for all sessions. */
  sendEvent(fields: string): void {
    if (!this.#closing) this.send(`{"type":"event",${fields},"seq":${++this.#eventCount}}`);
  }

  send(text: string): void {
    if (this.#ws.readyState !== this.#ws.OPEN) return;
    if (this.#outbox.unreadBytes > INPUT_LIMITS.unreadOutputBytes) this.close(CLOSES.slowConsumer);
    else this.#outbox.send(text);
  }

  /**
   * Stops taking requests at once, but closes a moment later, so that the reply to the request that caused it still
   * goes out.
   */
  close([code, reason]: Close): void {
    if (this.#closing) return;
    this.#closing = true;
    setImmediate(() => this.#outbox.close(code, reason));
  }

  /** Drops a peer that has sent nothing since the last ping, and sends the next. A pong may wait behind an upload. */
  probe(): void {
    if (this.#socket.bytesRead === this.#bytesReadAtPing) this.#ws.terminate();
    else this.#ws.ping();
    this.#bytesReadAtPing = this.#socket.bytesRead;
  }

  /**
   * Pauses for one turn of the event loop. Node would otherwise read megabytes from one busy socket before any other.
   */
  #yieldTurn(): void {
    this.#ws.pause();
    setImmediate(() => this.#ws.resume());
  }

  #reply(id: string, method: string, reply: Reply): void {
    this.send(this.#dispatcher.encode(method, reply, (encoded) => responseFrame(id, encoded)));
  }
}

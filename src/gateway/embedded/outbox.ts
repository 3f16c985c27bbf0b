import type { WebSocket } from "ws";
import { PING_EVERY_BYTES } from "../edge/handshake.ts";

const BLOCK_BYTES = 64 * 1024;

/**
 * Sends JSON frames in order. What a slow reader has not taken waits here as lines in large buffers: left to the
 * socket, each small frame would hold several objects, and weigh many times its size on the heap.
 */
export class Outbox {
  readonly #ws: WebSocket;
  #blocks: Buffer[] = [];
  #lines: string[] = [];
  #linesLength = 0;
  #blockBytes = 0;
  #bytesSincePing = 0;
  #isCongested = false;

  constructor(ws: WebSocket) {
    this.#ws = ws;
  }

  get unreadBytes(): number {
    return this.#ws.bufferedAmount + this.#blockBytes + this.#linesLength;
  }

  send(text: string): void {
    if (this.#isCongested) return this.#keep(text);
    this.#isCongested = this.#ws.bufferedAmount > BLOCK_BYTES;
    this.#write(text, this.#isCongested ? this.#sendNextBlock : undefined);
  }

  /** Closes after what is still waiting, if that is little. A reader that is far behind loses the rest. */
  close(code: number, reason: string | undefined): void {
    if (this.#blocks.length === 0) for (const line of this.#lines) this.#write(line);
    [this.#blocks, this.#lines] = [[], []];
    this.#ws.close(code, reason);
  }

  /** Sends a frame, in fragments if it is large, with pings in between. */
  #write(text: string, onSent?: (error?: Error | null) => void): void {
    if (text.length <= PING_EVERY_BYTES) {
      this.#ws.send(text, onSent);
      return this.#count(text.length);
    }
    const bytes = Buffer.from(text);
    for (let at = 0; at < bytes.length; at += PING_EVERY_BYTES) {
      const fragment = bytes.subarray(at, at + PING_EVERY_BYTES);
      const fin = at + fragment.length === bytes.length;
      this.#ws.send(fragment, { binary: false, fin }, fin ? onSent : undefined);
      this.#count(fragment.length);
    }
  }

  #count(bytes: number): void {
    this.#bytesSincePing += bytes;
    if (this.#bytesSincePing < PING_EVERY_BYTES) return;
    this.#bytesSincePing = 0;
    this.#ws.ping();
  }

  #keep(text: string): void {
    this.#lines.push(text);
    this.#linesLength += text.length;
    if (this.#linesLength >= BLOCK_BYTES) this.#seal();
  }

  #seal(): void {
    const block = Buffer.from(this.#lines.join("\n"));
    this.#blocks.push(block);
    this.#blockBytes += block.length;
    [this.#lines, this.#linesLength] = [[], 0];
  }

  readonly #sendNextBlock = (error?: Error | null): void => {
    if (this.#blocks.length === 0 && this.#lines.length > 0) this.#seal();
    const block = error ? undefined : this.#blocks.shift();
    this.#isCongested = block !== undefined;
    if (!block) return;
    this.#blockBytes -= block.length;
    const lines = block.toString().split("\n");
    for (const [index, line] of lines.entries())
      this.#write(line, index === lines.length - 1 ? this.#sendNextBlock : undefined);
  };
}

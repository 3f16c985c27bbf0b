// Passes an upstream's WebSocket frames on as bytes. A server's frames are not masked, so they need no decoding.

const FIN = 0x80;
const FIRST_CONTROL_OPCODE = 8;
const NOTHING: Buffer = Buffer.alloc(0);

export const CLOSE_OPCODE = 8;
export const PING_OPCODE = 9;

export interface FrameSink {
  /** Data frames. After each `take` what has been written ends with a whole frame, so a ping or a close may follow. */
  write(bytes: Buffer): void;
  control(opcode: number, payload: Buffer): void;
}

/** Splits a server's bytes into data and control frames. A frame that has not all arrived goes on in fragments. */
export class ServerFrames {
  readonly #sink: FrameSink;
  /** The start of a header or of a control frame, which is at most 126 bytes. */
  #unfinished = NOTHING;
  /** Of the data frame that is going on in fragments: its bytes still to come, its FIN bit, and the next opcode. */
  #left = 0;
  #fin = 0;
  #opcode = 0;

  constructor(sink: FrameSink) {
    this.#sink = sink;
  }

  take(chunk: Buffer): void {
    const bytes = this.#unfinished.length > 0 ? Buffer.concat([this.#unfinished, chunk]) : chunk;
    let at = this.#left > 0 ? this.#writeFragment(bytes, 0) : 0;
    let written = at;
    while (at + 2 <= bytes.length) {
      const first = bytes[at]!;
      const short = bytes[at + 1]! & 127;
      const start = at + (short < 126 ? 2 : short === 126 ? 4 : 10);
      if (start > bytes.length) break;
      const length = short < 126 ? short : short === 126 ? bytes.readUInt16BE(at + 2) : bytes.readUIntBE(at + 4, 6);
      const isControl = (first & 15) >= FIRST_CONTROL_OPCODE;
      const isWhole = start + length <= bytes.length;
      if (isWhole && !isControl) {
        at = start + length;
        continue;
      }
      if (isControl && !isWhole) break;

      if (at > written) this.#sink.write(bytes.subarray(written, at));
      if (isControl) this.#sink.control(first & 15, bytes.subarray(start, start + length));
      else [this.#left, this.#fin, this.#opcode] = [length, first & FIN, first & ~FIN];
      written = at = isControl ? start + length : this.#writeFragment(bytes, start);
    }
    if (at > written) this.#sink.write(at - written === bytes.length ? bytes : bytes.subarray(written, at));
    this.#unfinished = at === bytes.length ? NOTHING : Buffer.from(bytes.subarray(at));
  }

  /** Writes what is here of the current frame as a fragment, and returns where that ends. */
  #writeFragment(bytes: Buffer, start: number): number {
    const length = Math.min(this.#left, bytes.length - start);
    this.#left -= length;
    this.#sink.write(headerOf(this.#opcode | (this.#left === 0 ? this.#fin : 0), length));
    this.#sink.write(bytes.subarray(start, start + length));
    this.#opcode = 0;
    return start + length;
  }
}

function headerOf(first: number, length: number): Buffer {
  if (length < 126) return Buffer.from([first, length]);
  if (length < 65_536) return Buffer.from([first, 126, length >> 8, length]);
  return Buffer.from([first, 127, 0, 0, 0, 0, length >> 24, length >> 16, length >> 8, length]);
}

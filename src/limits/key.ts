import { createHash, randomFillSync } from "node:crypto";

/**
 * What a table counts by: 128 bits as four int32 words. An address is its own bits; a text's words are a hash, and the
 * text comes too.
 */
export interface Key {
  readonly w0: number;
  readonly w1: number;
  readonly w2: number;
  readonly w3: number;
  readonly text?: string;
}

export interface KeySet {
  has(key: Key): boolean;
}

export type KeySelector = Key | KeySet;

const LONGEST_TEXT = 128;
const KEPT_PREFIX = 80;

// Clients choose their keys, so every hash depends on random numbers of this process, and nobody can aim at a
// collision.
const charWeights = randomFillSync(new Int32Array(2 * LONGEST_TEXT));
const textMark = randomFillSync(new Int32Array(2));
const byteHashes = randomFillSync(new Int32Array(16 * 256));

/** The key for any text. A long one is cut to a readable prefix and a digest of the whole. */
export function textKey(whole: string): Key {
  const text = whole.length <= LONGEST_TEXT ? whole : shorten(whole);
  let w2 = 0;
  let w3 = 0;
  for (let i = 0; i < text.length; i++) {
    const char = text.charCodeAt(i) + 1;
    w2 = (w2 + Math.imul(char, charWeights[2 * i]!)) | 0;
    w3 = (w3 + Math.imul(char, charWeights[2 * i + 1]!)) | 0;
  }
  return { w0: textMark[0]!, w1: textMark[1]!, w2, w3, text };
}

function shorten(text: string): string {
  return `${text.slice(0, KEPT_PREFIX)}#${createHash("sha256").update(text, "utf16le").digest("base64url")}`;
}

/**
 * Tabulation hashing: each byte picks a random number, and those are XORed. No set of keys collides more often than by
 * chance.
 */
export function hashKey({ w0, w1, w2, w3 }: Key): number {
  const last = hashWord(w3, 3072);
  // All IPv4 addresses have the same first three words, which therefore need not be hashed.
  return (w0 | w1) === 0 && w2 === 0xffff ? last : last ^ hashWord(w0, 0) ^ hashWord(w1, 1024) ^ hashWord(w2, 2048);
}

function hashWord(word: number, at: number): number {
  return (
    byteHashes[at + (word & 255)]! ^
    byteHashes[at + 256 + ((word >>> 8) & 255)]! ^
    byteHashes[at + 512 + ((word >>> 16) & 255)]! ^
    byteHashes[at + 768 + (word >>> 24)]!
  );
}

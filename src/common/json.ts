/** The value of a JSON text, or `undefined` if it has none. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

const QUOTE = 34;
const BACKSLASH = 92;
const COMMA = 44;
const OPEN_ARRAY = 91;
const OPEN_OBJECT = 123;
const CLOSE_ARRAY = 93;
const CLOSE_OBJECT = 125;

/** Counts a JSON text's commas and opening brackets without building anything. */
export function hasMoreValuesThan(json: Uint8Array, limit: number): boolean {
  return sumPasses(json, limit, (byte) => Number(byte === COMMA || byte === OPEN_ARRAY || byte === OPEN_OBJECT));
}

export function isNestedDeeperThan(json: Uint8Array, limit: number): boolean {
  const change = (byte: number) =>
    byte === OPEN_ARRAY || byte === OPEN_OBJECT ? 1 : byte === CLOSE_ARRAY || byte === CLOSE_OBJECT ? -1 : 0;
  return sumPasses(json, limit, change);
}

/** Whether a running sum over the bytes outside strings ever passes `limit`. No byte may weigh more than 1. */
function sumPasses(json: Uint8Array, limit: number, weightOf: (byte: number) => number): boolean {
  if (json.length <= limit) return false;
  let sum = 0;
  let inString = false;
  for (let at = 0; at < json.length && sum <= limit; at++) {
    const byte = json[at] ?? 0;
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else sum += weightOf(byte);
  }
  return sum > limit;
}

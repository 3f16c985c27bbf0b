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

/** Counts a JSON text's commas and opening brackets without building anything. */
export function hasMoreValuesThan(json: Uint8Array, limit: number): boolean {
  if (json.length <= limit) return false;
  let values = 0;
  let inString = false;
  for (let at = 0; at < json.length && values <= limit; at++) {
    const byte = json[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === COMMA || byte === OPEN_ARRAY || byte === OPEN_OBJECT) values++;
  }
  return values > limit;
}

// An account or a key usually comes from a request's body, where it can be anything.

/** The text that an app may make of a value: `["alice"]` can pass for `alice`. A missing value has none. */
export function textOf(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  try {
    return String(value);
  } catch {
    return "[object Object]";
  }
}

/** Whether no other value has the same text and means something else. */
export function isExactText(value: unknown): boolean {
  return typeof value === "string" || typeof value === "number" || typeof value === "bigint";
}

import { isRecord } from "../wire/frames.ts";
import { ConfigError } from "./config-error.ts";
import { childOf, INCLUDE, mapValues } from "./document.ts";

export const REDACTED = "__OPENCLAW_REDACTED__";

/** The strings that may be shown. A real file holds other services' keys, so every other one is hidden. */
const HARMLESS = new Set([
  "gateway.mode",
  "gateway.bind",
  "gateway.customBindHost",
  "gateway.auth.mode",
  "gateway.auth.token.source",
  "gateway.auth.token.provider",
  "gateway.auth.password.source",
  "gateway.auth.password.provider",
  "gateway.trustedProxies",
  "gateway.controlUi.allowedOrigins",
  "gateway.controlUi.basePath",
  "gateway.reload.mode",
  "hooks.path",
]);
const ONLY_A_PLACEHOLDER = /^\$\{[A-Z_][A-Z0-9_]*\}$/;

export function redact(value: unknown, path: readonly string[] = []): unknown {
  if (Array.isArray(value)) return value.map((item) => redact(item, path));
  if (isRecord(value)) return mapValues(value, (child, key) => redact(child, [...path, key]));
  if (typeof value !== "string") return value;
  return HARMLESS.has(path.join(".")) || path.at(-1) === INCLUDE || ONLY_A_PLACEHOLDER.test(value) ? value : REDACTED;
}

/** Puts back what `redact` hid, from the first of the `stored` trees that has text in that place. */
export function restore(value: unknown, stored: readonly unknown[], path: readonly string[] = []): unknown {
  const descend = (child: unknown, key: string | number) =>
    restore(
      child,
      stored.map((tree) => childOf(tree, key)),
      [...path, String(key)],
    );
  if (isRecord(value)) return mapValues(value, descend);
  if (Array.isArray(value)) {
    const before = stored.find(Array.isArray);
    if (before && before.length > value.length && JSON.stringify(value).includes(REDACTED)) {
      throw new ConfigError(
        path.join("."),
        "a shorter list cannot keep hidden entries, which are known only by position",
      );
    }
    return value.map(descend);
  }
  if (value !== REDACTED) return value;
  // The mark may also stand for a whole secret reference.
  const kept = stored.find((text) => typeof text === "string" || (isRecord(text) && "source" in text));
  if (kept === undefined)
    throw new ConfigError(path.join("."), "there is no stored value for the redaction mark to keep");
  return kept;
}

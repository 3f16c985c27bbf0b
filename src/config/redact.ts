import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../common/json.ts";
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
    if (
      before &&
      hasMark(value) &&
      hasShifted(
        value,
        redact(
          before,
          path.filter((key) => !/^\d+$/.test(key)),
        ) as unknown[],
      )
    ) {
      throw new ConfigError(
        path.join("."),
        "hidden entries are known only by position, so give a list whose entries go or move in full",
      );
    }
    return value.map(descend);
  }
  // JSON has no Infinity, so `config.get` showed it as null. Keep the stored number.
  if (value === null) return stored.find((old) => typeof old === "number" && !Number.isFinite(old)) ?? null;
  if (value !== REDACTED) return value;
  // The redaction mark may also stand for a whole secret reference, such as { source: "env", id: "KEY" }.
  const kept = stored.find((text) => typeof text === "string" || (isRecord(text) && "source" in text));
  if (kept === undefined)
    throw new ConfigError(path.join("."), "there is no stored value for the redaction mark to keep");
  return kept;
}

function hasMark(value: unknown): boolean {
  return JSON.stringify(value ?? null).includes(REDACTED);
}

/** Whether a list's entries may no longer be where they were shown: one with hidden text is gone, or looks like another. */
function hasShifted(given: readonly unknown[], shown: readonly unknown[]): boolean {
  const looks = new Set(shown.map((entry) => JSON.stringify(entry)));
  return shown.some((entry, index) => {
    if (!hasMark(given[index])) return hasMark(entry);
    return !isDeepStrictEqual(given[index], entry) && looks.has(JSON.stringify(given[index]));
  });
}

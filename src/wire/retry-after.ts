// Finds the wait that a refusal asks for. Runs in a browser, so it imports nothing.

const ACP_WAIT = /rate limit exceeded for \S+; retry after (\d+)s/;
const HTTP_DATE = /^[A-Z][a-z]{2,8},? .*\d\d:\d\d:\d\d/;
const NESTED = ["error", "data", "details", "response", "cause"];
const MAX_NESTING = 4;

/**
 * The wait that a refusal asks for, in milliseconds, or `undefined` if it asks for none. Takes an RPC error or its
 * frame, an HTTP response (429 or 503, from `fetch` or `node:http`), or an ACP error.
 *
 * @example
 * retryAfterMs(new Response(null, { status: 429, headers: { "Retry-After": "3" } })); // 3000
 */
export function retryAfterMs(refusal: unknown): number | undefined {
  return waitIn(refusal, 0);
}

function waitIn(value: unknown, depth: number): number | undefined {
  if (typeof value === "string") {
    const seconds = ACP_WAIT.exec(value)?.[1];
    return seconds === undefined ? undefined : Number(seconds) * 1000;
  }
  if (typeof value !== "object" || value === null || depth > MAX_NESTING) return undefined;
  const fields = value as Record<string, unknown>;
  const stated = fields.retryAfterMs;
  if (typeof stated === "number" && Number.isFinite(stated) && stated >= 0) return stated;
  let wait = httpWait(fields);
  for (const name of NESTED) wait ??= waitIn(fields[name], depth + 1);
  return wait ?? waitIn(fields.message, depth + 1);
}

function httpWait(response: Record<string, unknown>): number | undefined {
  const status = response.status ?? response.statusCode;
  if (status !== 429 && status !== 503) return undefined;
  const retryAfter = headerOf(response.headers, "retry-after");
  if (/^\d+$/.test(retryAfter)) return Number(retryAfter) * 1000;
  // Counted from the server's own date if it gave one, so that a fast clock here cannot make us early.
  const wait = httpDate(retryAfter) - (httpDate(headerOf(response.headers, "date")) || Date.now());
  return Number.isNaN(wait) ? undefined : Math.max(0, wait);
}

function httpDate(text: string): number {
  // The oldest of HTTP's three date forms names no zone, and means GMT.
  return HTTP_DATE.test(text) ? Date.parse(text.endsWith("GMT") ? text : `${text} GMT`) : Number.NaN;
}

function headerOf(headers: unknown, name: string): string {
  const all = (headers ?? {}) as { get?: (name: string) => unknown };
  const value =
    typeof all.get === "function"
      ? all.get(name)
      : Object.entries(all).find(([key]) => key.toLowerCase() === name)?.[1];
  return String(value ?? "").trim();
}

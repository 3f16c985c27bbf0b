const TIMEOUT_MS = 5000;

/** An answer of the API that is not a success. */
export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number;
  readonly retryAfterMs: number;

  constructor(message: string, response?: Response) {
    super(message);
    this.status = response?.status ?? 0;
    this.retryAfterMs = Number(response?.headers.get("Retry-After") ?? 0) * 1000;
  }
}

/** Always a POST: a browser then sends `Origin`, so this page is limited as a page even on loopback. */
export async function request<Result>(route: string, headers: Record<string, string>, params = {}): Promise<Result> {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), TIMEOUT_MS);
  const init = { method: "POST", headers, body: JSON.stringify(params), signal: timeout.signal };
  const response = await fetch(`api/${route}`, init).catch(() => undefined);
  const body = await response?.json().catch(() => undefined);
  clearTimeout(timer);
  if (!response || (response.ok && !body)) throw new ApiError("The gateway does not answer.");
  if (response.ok) return body;
  throw new ApiError(asSentence(body?.error?.message ?? `The gateway answered ${response.status}`), response);
}

function asSentence(text: string): string {
  return text.endsWith(".") ? text : `${text}.`;
}

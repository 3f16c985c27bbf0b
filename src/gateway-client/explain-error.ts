import { messageOf } from "../common/text.ts";
import { RpcError, wholeSeconds } from "../wire/errors.ts";

/** An error's message, with the next step where a gateway's refusal implies one. */
export function explainError(error: unknown): string {
  const message = messageOf(error);
  if (!(error instanceof RpcError)) return message;
  const { code, requestId } = error.details ?? {};
  if (code === "PAIRING_REQUIRED")
    return `${message}. On the gateway's machine run: gatewarden devices approve ${requestId} (or openclaw devices approve)`;
  if (code === "AUTH_RATE_LIMITED" && error.retryAfterMs)
    return `${message}; retry after ${wholeSeconds(error.retryAfterMs)}s`;
  return /^AUTH_(TOKEN|PASSWORD)_/.test(String(code))
    ? `${message}. Give the gateway's secret with --token or --token-file`
    : message;
}

export { retryAfterMs } from "../../wire/retry-after.ts";
export { type RetryOptions, retry } from "./retry.ts";

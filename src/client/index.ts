export { retryAfterMs } from "../wire/wait.ts";
export { type RetryOptions, retry } from "./retry.ts";

import type { z } from "zod";
import { describeIssue } from "../common/schema-issue.ts";
import { invalidRequest, RpcError } from "./errors.ts";

/** A method's params, or an `RpcError` that says what is wrong with them. */
export function readParams<T>(method: string, schema: z.ZodType<T>, params: unknown): T {
  const result = schema.safeParse(params ?? {});
  if (result.success) return result.data;
  throw new RpcError(invalidRequest(`invalid ${method} params: ${describeIssue(result.error, params ?? {})}`));
}

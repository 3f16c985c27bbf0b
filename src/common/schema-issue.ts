import type { z } from "zod";

/** The first thing wrong with a value, in OpenClaw's words where clients know them. It never quotes a value. */
export function describeIssue(error: z.ZodError, value: unknown): string {
  const issue = error.issues[0];
  if (!issue) return "invalid";
  const found = issue.path.reduce<unknown>((parent, key) => (parent as Record<PropertyKey, unknown>)?.[key], value);
  const missing = found === undefined && issue.path.length > 0;
  const path = missing ? issue.path.slice(0, -1) : issue.path;
  const problem = missing
    ? `must have required property '${String(issue.path.at(-1))}'`
    : issue.code === "unrecognized_keys"
      ? `unexpected property '${issue.keys[0]}'`
      : issue.message;
  return (path.length > 0 ? `at /${path.join("/")}: ${problem}` : problem).slice(0, 400);
}

import { messageOf } from "../../common/text.ts";

/** `fail` must be mended before exposure. `warn` deserves a look. */
export interface Finding {
  readonly level: "ok" | "warn" | "fail";
  readonly what: string;
  readonly fix?: string;
}

export const ok = (what: string): Finding => ({ level: "ok", what });
export const warn = (what: string, fix: string): Finding => ({ level: "warn", what, fix });
export const fail = (what: string, fix: string): Finding => ({ level: "fail", what, fix });

/** The problems, or the good news if there are none. */
export function orElse(problems: readonly (Finding | false | undefined)[], goodNews: string): Finding[] {
  const found = problems.filter((problem) => problem !== false && problem !== undefined);
  return found.length > 0 ? found : [ok(goodNews)];
}

export const unreadableConfig = (error: unknown): Finding =>
  fail(`the config cannot be read now: ${messageOf(error)}`, "mend it; until then the last good settings are in force");

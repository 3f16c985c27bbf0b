import { parseJson } from "../common/json.ts";
import type { SharedEntries } from "../limits/shared-state.ts";
import type { Announcements } from "./announcements.ts";
import type { RedisClient } from "./client.ts";
import { STEP } from "./scan.ts";
import { ENTRIES } from "./scripts/index.ts";

/** More than this are not put in the stream, which keeps its last 10,000 announcements whatever their size. */
const ANNOUNCED_WHOLE = 10;
const NAME = "access";

export function sharedEntries(client: RedisClient, announcements: Announcements): SharedEntries {
  const keys = [client.namespace + NAME];
  return {
    async put(entries) {
      for (let from = 0; from < entries.length; from += STEP) {
        const texts = entries.slice(from, from + STEP).map((entry) => JSON.stringify(entry));
        if ((await client.run(ENTRIES, keys, "put", ...texts)) === undefined) return false;
      }
      return announcements.send({ limit: NAME, entries: entries.length > ANNOUNCED_WHOLE ? undefined : entries });
    },

    async readAll() {
      const entries: unknown[] = [];
      let cursor = "0";
      do {
        const step = await client.run<[string, string[]]>(ENTRIES, keys, "scan", cursor, STEP);
        if (!step) return undefined;
        entries.push(...step[1].map((text) => parseJson(String(text))));
        cursor = String(step[0]);
      } while (cursor !== "0");
      return entries;
    },

    onChange(listener) {
      announcements.listen(({ limit, entries }) => limit === NAME && listener(entries));
      client.onGap(() => listener(undefined));
    },
  };
}

// known.jsonl: the known sets and strict mode's locks. An entry's id is its table's name, a space, and its key.
import { rmSync } from "node:fs";
import * as z from "zod";
import type { Clock } from "../common/clock.ts";
import type { Log } from "../common/log.ts";
import { wallTime } from "../common/wall-clock.ts";
import { SECRET } from "../guard/policy.ts";
import type { Disk } from "../guard/tables.ts";
import { formatRange, parseRange } from "../identity/range.ts";
import type { KnownRule } from "../limits/known-set.ts";
import { type Durable, DurableMap } from "../storage/durable-map.ts";
import { StoredFile } from "../storage/files.ts";
import type { StateDirectory } from "../storage/state-directory.ts";
import { KNOWN, MAX_REFUSALS, REFUSAL_MS } from "./edge/known.ts";

const entrySchema = z.object({ id: z.string().transform(upgradeId), keepUntil: z.number() });
const tokensV1 = z.object({ digests: z.array(z.string()) });
const devicesV1 = z.object({ devices: z.array(z.object({ id: z.string(), refusals: z.int() })) });

export function knownFile(state: StateDirectory, context: { clock: Clock; log: Log }): Disk {
  const entries = new DurableMap(state.file("known.jsonl"), entrySchema, context);
  const now = () => wallTime(context.clock);
  takeOverShieldFiles(state, entries, now());

  return {
    read: (name) =>
      entries
        .values()
        .filter(({ id, keepUntil }) => id.startsWith(`${name} `) && keepUntil > now())
        .map(({ id, keepUntil }) => [id.slice(name.length + 1), keepUntil - now()]),
    write(name, key, lifeMs) {
      if (lifeMs > 0) entries.set([{ id: `${name} ${key}`, keepUntil: now() + lifeMs }]);
      else entries.delete([`${name} ${key}`]);
    },
  };
}

/** 0.2.0 kept a shield's devices and tokens in files of their own. */
function takeOverShieldFiles(state: StateDirectory, entries: DurableMap<Durable>, now: number): void {
  const tokenFile = new StoredFile(state.file("known-tokens.json"), 1, tokensV1);
  const deviceFile = new StoredFile(state.file("known-devices.json"), 1, devicesV1);
  const [tokens, devices] = [tokenFile.read()?.digests ?? [], deviceFile.read()?.devices];
  const entry = ({ name }: KnownRule, member: string, lifeMs: number) => ({
    id: `${name} all ${member}`,
    keepUntil: now + lifeMs,
  });
  // A device that had got in, but that the shield's file had dropped, was removed or refused too often.
  const prefix = `${KNOWN.devices.name} all `;
  const seen = entries.values().flatMap(({ id }) => (devices && id.startsWith(prefix) ? id.slice(prefix.length) : []));
  const refusalsById = new Map([
    ...seen.map((id) => [id, MAX_REFUSALS] as const),
    ...(devices ?? []).map(({ id, refusals }) => [id, refusals] as const),
  ]);
  const moved = [
    ...tokens.map((digest) => entry(KNOWN.tokens, digest, KNOWN.tokens.lifeMs)),
    ...(devices ?? []).map(({ id }) => entry(KNOWN.devices, id, KNOWN.devices.lifeMs)),
    ...[...refusalsById]
      .filter(([, refusals]) => refusals > 0)
      .map(([id, refusals]) => entry(KNOWN.refused, id, refusals * REFUSAL_MS)),
  ];
  if (moved.length === 0 || entries.set(moved, true))
    for (const { path } of [tokenFile, deviceFile]) rmSync(path, { force: true });
}

/** 0.2.0 locked single IPv6 addresses for the day, and had one list for both the spared and the users of each secret. */
function upgradeId(id: string): string {
  const lockedHost = id.startsWith("daily ") && id.includes(":") ? parseRange(id.slice("daily ".length)) : undefined;
  if (lockedHost) return `${SECRET}:daily ${formatRange({ base: lockedHost.base, bits: 64 })}`;
  return id
    .replace(/^(daily|global) /, `${SECRET}:$1 `)
    .replace(/^shared-secret:known (secret-\w+ used )/, `${KNOWN.secret.name} $1`)
    .replace(/^shared-secret:known secret-\w+ /, `${KNOWN.spared.name} spared `);
}

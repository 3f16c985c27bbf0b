// `ban --from`: a blocklist takes the place of all of its source's bans.
import type { Client } from "../../../identity/client.ts";
import { PRIVATE_RANGES } from "../../../identity/origin.ts";
import { formatRange, parseRanges } from "../../../identity/range.ts";
import { invalidRequest, RpcError } from "../../../wire/errors.ts";
import type { OperatorContext } from "../context.ts";
import type { BlocklistChange, Skipped } from "../reports.ts";
import { type AccessRequest, applyEdit, termsOf } from "./change.ts";
import { checkRoom, isSlip, neverBanned, type Protected, readRange, whatIsCovered } from "./checks.ts";
import { idOf, sourceOf, targetsOf } from "./entry.ts";

/** A list is stored in parts, each small enough for one call to Redis. */
const RANGES_IN_A_PART = 2000;
const SKIPPED_NAMED = 20;
/** Public lists hold these, because no packet from the internet should come from them. The owner's own do. */
const NOT_PUBLIC: readonly Protected[] = [
  ...PRIVATE_RANGES.map((range) => [range, "a private or tailnet range"] as const),
  ...parseRanges(["0.0.0.0/8", "224.0.0.0/3", "::"], "reserved").map((range) => [range, "a reserved range"] as const),
];

export async function loadBlocklist(
  operator: OperatorContext,
  request: AccessRequest & { readonly source: string },
  caller: Client,
): Promise<BlocklistChange> {
  const { source } = request;
  const { usable, skipped } = sortOut(request.clients, [...neverBanned(operator, caller.address), ...NOT_PUBLIC]);
  if (usable.size === 0)
    throw new RpcError(invalidRequest(`the list has no address that can be banned, so ${source} stays as it was`));
  const earlier = operator.lists.standing("ban").filter((entry) => sourceOf(entry) === source);
  const before = new Set(earlier.flatMap(targetsOf));
  checkRoom(operator, "ban", usable.size - before.size);

  const targets = [...usable];
  const terms = termsOf(operator, request, caller);
  const parts = Array.from({ length: Math.ceil(targets.length / RANGES_IN_A_PART) }, (_, part) => ({
    id: idOf("ban", `#${part}`, source),
    ...terms,
    ranges: targets.slice(part * RANGES_IN_A_PART, (part + 1) * RANGES_IN_A_PART),
  }));
  const ids = new Set(parts.map(({ id }) => id));
  const lifted = earlier.filter(({ id }) => !ids.has(id)).map(({ id, by }) => ({ id, until: 0, by }));
  const added = targets.filter((target) => !before.has(target)).length;
  return {
    ...(await applyEdit(operator, "ban", { entries: [...parts, ...lifted], targets }, request, caller)),
    added,
    removed: before.size - (targets.length - added),
    skipped: { total: skipped.length, entries: skipped.slice(0, SKIPPED_NAMED) },
  };
}

function sortOut(texts: readonly string[], spared: readonly Protected[]) {
  const usable = new Set<string>();
  const skipped: Skipped[] = [];
  for (const text of texts) {
    const range = readRange(text);
    const covered = range && whatIsCovered(range, spared);
    const why = covered
      ? `it covers ${covered}`
      : range && isSlip(range)
        ? "it looks cut short, and is very wide"
        : undefined;
    if (range && !why) usable.add(formatRange(range));
    else skipped.push({ text: text.slice(0, 80), why: why ?? "it is no address or CIDR range" });
  }
  return { usable, skipped };
}

import { readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import { messageOf } from "../common/text.ts";
import type {
  AccessChange,
  BlocklistChange,
  Explanation,
  HistoryReport,
  Status,
  Unlocked,
} from "../gateway/operator/reports.ts";
import { accessLines, blocklistLines, explanationLines, unlockLines } from "../gateway/operator/sentences.ts";
import type { RemoteOptions } from "../gateway-client/endpoint.ts";
import { callOperatorApi, NeedsConfirmation, operatorUrl } from "../gateway-client/operator-api.ts";
import { ask } from "./ask.ts";
import { readBlocklist } from "./blocklist.ts";
import { type OutputFlags, print } from "./output.ts";
import { historyLines, statusLines } from "./tables.ts";

type Flags = RemoteOptions & OutputFlags;
type AccessFlags = Flags & { for?: string; reason?: string; yes?: boolean; source?: string; from?: string };
export type AccessAction = AccessChange["action"];

export async function status(flags: Flags & { page: number; limit: number; search?: string }): Promise<void> {
  const { page, limit, search } = flags;
  print(flags, await callOperatorApi<Status>(flags, "status", { page, limit, search }), statusLines);
}

export async function explain(client: string, flags: Flags): Promise<void> {
  print(flags, await callOperatorApi<Explanation>(flags, "explain", { client }), explanationLines);
}

export async function history(client: string | undefined, flags: Flags & { since: string }): Promise<void> {
  print(flags, await callOperatorApi<HistoryReport>(flags, "history", { client, since: flags.since }), historyLines);
}

export async function unlock(client: string | undefined, flags: Flags & { all?: boolean }): Promise<void> {
  if ((client === undefined) !== Boolean(flags.all)) throw new Error("unlock takes either a client or --all");
  const result = await callOperatorApi<Unlocked>(flags, "unlock", { client, all: flags.all });
  print(flags, result, unlockLines);
  if (!result.isFree) process.exitCode = 1;
}

export async function changeAccess(action: AccessAction, clients: string[], flags: AccessFlags): Promise<void> {
  const { from, source, reason } = flags;
  if (action === "ban" && clients.length > 0 === (from !== undefined))
    throw new Error("ban takes either clients or --from");
  if (clients.length === 0 && (from ?? source) === undefined) throw new Error("unban takes clients, or --source");
  if (from !== undefined) return loadBlocklist(from, flags);
  const client = clients.length > 0 ? clients : undefined;
  const call = (confirm: boolean | undefined) =>
    callOperatorApi<AccessChange>(flags, action, { client, source, for: flags.for, reason, confirm });
  const change = await call(flags.yes).catch(async (error) => {
    if (!(error instanceof NeedsConfirmation)) throw error;
    if (/^y/i.test((await ask(`${messageOf(error)}. Go on? [y/N]`)) ?? "")) return call(true);
    throw new Error(`${messageOf(error)}; to go on all the same, add --yes`);
  });
  print(flags, change, accessLines);
  if (!change.saved) process.exitCode = 1;
}

async function loadBlocklist(path: string, flags: AccessFlags): Promise<void> {
  // Every pipe has the same name, so one list would replace another.
  if (flags.source === undefined && (!statSync(path).isFile() || path.startsWith("/dev/")))
    throw new Error(`${path} is no file, so name the list with --source`);
  const source =
    flags.source ??
    basename(path)
      .replace(/[^\w.-]/g, "_")
      .slice(-64);
  // A list's comments are often not UTF-8, and that must not stop it.
  const client = readBlocklist(new TextDecoder().decode(readFileSync(path)), path);
  const params = { client, source, for: flags.for, reason: flags.reason };
  const change = await callOperatorApi<BlocklistChange>(flags, "blocklist", params);
  print(flags, change, blocklistLines);
  if (!change.saved) process.exitCode = 1;
}

export async function open(flags: Flags): Promise<void> {
  const { code } = await callOperatorApi<{ code: string }>(flags, "open", {});
  // After the #, so that it reaches no proxy's log.
  print(flags, { link: `${operatorUrl(flags)}#code=${code}` }, ({ link }) => [link]);
}

import { messageOf } from "../common/text.ts";
import type { AccessChange, Explanation, HistoryReport, Status, Unlocked } from "../gateway/operator/reports.ts";
import { accessLines, explanationLines, unlockLines } from "../gateway/operator/sentences.ts";
import type { RemoteOptions } from "../gateway-client/endpoint.ts";
import { callOperatorApi, NeedsConfirmation, operatorUrl } from "../gateway-client/operator-api.ts";
import { ask } from "./ask.ts";
import { type OutputFlags, print } from "./output.ts";
import { historyLines, statusLines } from "./tables.ts";

type Flags = RemoteOptions & OutputFlags;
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

export async function changeAccess(
  action: AccessAction,
  client: string[],
  flags: Flags & { for?: string; reason?: string; yes?: boolean },
): Promise<void> {
  const call = (confirm: boolean | undefined) =>
    callOperatorApi<AccessChange>(flags, action, { client, for: flags.for, reason: flags.reason, confirm });
  const change = await call(flags.yes).catch(async (error) => {
    if (!(error instanceof NeedsConfirmation)) throw error;
    if (/^y/i.test((await ask(`${messageOf(error)}. Go on? [y/N]`)) ?? "")) return call(true);
    throw new Error(`${messageOf(error)}; to go on all the same, add --yes`);
  });
  print(flags, change, accessLines);
  if (!change.saved) process.exitCode = 1;
}

export async function open(flags: Flags): Promise<void> {
  const { code } = await callOperatorApi<{ code: string }>(flags, "open", {});
  // After the #, so that it reaches no proxy's log.
  print(flags, { link: `${operatorUrl(flags)}#code=${code}` }, ({ link }) => [link]);
}

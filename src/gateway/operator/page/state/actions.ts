// What the operator can change, and which changes must be confirmed first.
import type { AccessChange, AccessEntry, Explanation, Status, Unlocked } from "../../reports.ts";
import { accessLines, unlockLines } from "../../sentences.ts";
import { plural } from "../../wording.ts";
import { isNamedGroup, sizeOf } from "./client.ts";
import type { ApiError } from "./request.ts";
import { call } from "./session.ts";

export interface ActionResult {
  /** Whether all that was asked for is now so. */
  readonly isSuccess: boolean;
  readonly lines: readonly string[];
}

export interface Confirmation {
  readonly lines: readonly string[];
  /** The text of the button that goes ahead. */
  readonly label: string;
}

export interface PageAction {
  readonly confirmation?: Confirmation | undefined;
  run(): Promise<ActionResult>;
}

const IPV4 = /^[\d.]+$/;

export function failureOf(error: ApiError): ActionResult {
  const doubt = error.status === 0 ? ["The change may or may not have been made."] : [];
  return { isSuccess: false, lines: [error.message, ...doubt] };
}

async function unlock(params: object): Promise<ActionResult> {
  const report = await call<Unlocked>("unlock", params);
  return { isSuccess: report.isFree, lines: unlockLines(report) };
}

async function confirmLifting(whom: string, search: string): Promise<Confirmation> {
  const { locks } = await call<Status>("status", { limit: 1, search });
  return {
    lines: [
      `This lifts ${plural(locks.total, "lock")} on ${whom}.`,
      "Their counts are cleared too, so whoever was guessing starts afresh. Bans stay.",
    ],
    label: `Lift ${plural(locks.total, "lock")}`,
  };
}

async function confirmUnlocking(client: string): Promise<Confirmation | undefined> {
  const size = sizeOf(client);
  if (size) return confirmLifting(`${client}, a range of ${size}`, client);
  if (IPV4.test(client)) return undefined;
  const { locks } = await call<Explanation>("explain", { client });
  // Unlocking one member lifts its group's lock too.
  const shared = isNamedGroup(client) ? locks : locks.filter(({ rule }) => rule === "group");
  if (shared.length === 0 && !isNamedGroup(client)) return undefined;
  const whom =
    client === "everyone"
      ? "everyone. Every address that the secret has not been used from can then try it again"
      : `the whole group ${shared[0]?.key ?? client}. Each member without a lock of its own can then try again`;
  return {
    lines: [`This lifts ${plural(shared.length, "lock")} on ${whom}.`],
    label: `Lift ${plural(locks.filter(({ rule }) => rule !== "global" || client === "everyone").length, "lock")}`,
  };
}

export async function unlocking(client: string): Promise<PageAction> {
  return { confirmation: await confirmUnlocking(client), run: () => unlock({ client }) };
}

export async function unlockingAll(): Promise<PageAction> {
  return {
    confirmation: await confirmLifting("all clients, whatever the search", ""),
    run: () => unlock({ all: true }),
  };
}

export async function changeAccess(action: AccessChange["action"], params: object): Promise<ActionResult> {
  const change = await call<AccessChange>(action, params);
  const isSuccess = change.changed > 0 && change.saved && change.everywhere && change.stillCoveredBy === null;
  return { isSuccess, lines: accessLines(change) };
}

export function removing(action: "unban" | "disallow", { target: client, source }: AccessEntry): PageAction {
  const size = sizeOf(client);
  const [entry, verb] = action === "unban" ? ["ban", "Unban"] : ["allowance", "Disallow"];
  return {
    confirmation: size
      ? { lines: [`This ends the ${entry} on ${client}, a range of ${size}.`], label: `${verb} ${size}` }
      : undefined,
    run: () => changeAccess(action, { client, source: source ?? undefined }),
  };
}

// The operator's API: what each route takes and does, once its caller has been let in.
import * as z from "zod";
import { DAY_MS } from "../../guard/policy.ts";
import { formatAddress } from "../../identity/address.ts";
import type { Client } from "../../identity/client.ts";
import { readParams } from "../../wire/params.ts";
import { changeAccess } from "./access.ts";
import type { OperatorContext } from "./context.ts";
import { explain } from "./explain.ts";
import type { AccessChange } from "./reports.ts";
import { status } from "./status.ts";
import { ALL, parseTarget, subjectOf } from "./target.ts";
import { unlock } from "./unlock.ts";

export interface Action {
  /** One that changes nothing can be asked for with GET too. */
  readonly changes: boolean;
  /** A session must not be able to prolong itself. */
  readonly needsSecret?: boolean;
  run(operator: OperatorContext, params: object, caller: Client): unknown;
}

const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000, d: DAY_MS, w: 7 * DAY_MS };
const span = z
  .string()
  .regex(/^[1-9]\d{0,4}[smhdw]$/, "must be a time such as 30m, 12h or 7d")
  .transform((text) => Number.parseInt(text, 10) * UNIT_MS[text.at(-1) as "s"]);
const flag = z.union([z.boolean(), z.stringbool()]).optional();

const statusParams = z.object({
  page: z.coerce.number().int().min(1).default(1),
  limit: z.coerce.number().int().min(1).max(1000).default(50),
  search: z.string().max(200).optional(),
});
const historyParams = z.object({ client: z.string().optional(), since: span.default(DAY_MS) });
const unlockParams = z.object({ client: z.string().optional(), all: flag });
const accessParams = z.object({
  client: z.union([z.string(), z.array(z.string()).min(1)]),
  for: span.optional(),
  reason: z.string().trim().max(200).optional(),
  confirm: flag,
});

function action<Params>(
  changes: boolean,
  schema: z.ZodType<Params>,
  run: (operator: OperatorContext, params: Params, caller: Client) => unknown,
): (name: string) => Action {
  return (name) => ({
    changes,
    run: (operator, params, caller) => run(operator, readParams(name, schema, params), caller),
  });
}

const access = (name: AccessChange["action"]) =>
  action(true, accessParams, (operator, { client, for: forMs, reason, confirm }, caller) =>
    changeAccess(
      operator,
      name,
      { clients: [client].flat(), forMs, reason: reason || undefined, confirm },
      caller.address,
    ),
  );

const BY_NAME: Record<string, (name: string) => Action> = {
  status: action(false, statusParams, (operator, { page, limit, search }) => status(operator, page, limit, search)),
  explain: action(false, z.object({ client: z.string() }), (operator, { client }) =>
    explain(operator, parseTarget(client)),
  ),
  history: action(false, historyParams, ({ history }, { client, since }) =>
    history.report(since, client === undefined ? undefined : subjectOf(parseTarget(client))),
  ),
  unlock: action(true, unlockParams, (operator, { client = "", all }, caller) =>
    unlock(operator, parseTarget(all ? ALL : client), formatAddress(caller.address)),
  ),
  ban: access("ban"),
  unban: access("unban"),
  allow: access("allow"),
  disallow: access("disallow"),
  "sign-in": () => ({ changes: true, needsSecret: true, run: ({ signIn }) => signIn.openSession() }),
  open: () => ({ changes: true, needsSecret: true, run: ({ signIn }) => ({ code: signIn.newCode() }) }),
};

export const ACTIONS = new Map(Object.entries(BY_NAME).map(([name, make]) => [`/api/${name}`, make(name)]));

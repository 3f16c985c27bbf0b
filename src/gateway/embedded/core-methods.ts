import * as z from "zod";
import { VERSION } from "../../common/version.ts";
import { readParams } from "../../wire/params.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { Control } from "../edge/lifecycle.ts";
import { ADMIN, READ } from "./access.ts";
import type { MethodTable } from "./methods.ts";
import type { Sessions } from "./sessions.ts";

const restartParams = z.object({ reason: z.string().optional() });

export function coreMethods(context: GatewayContext, control: Control, sessions: Sessions): MethodTable {
  return {
    health: { scope: undefined, handle: () => ({ ok: true, ts: Date.now() }) },
    status: {
      scope: READ,
      handle: () => ({
        pid: process.pid,
        version: VERSION,
        uptimeMs: context.uptimeMs,
        connections: sessions.size,
        restartInMs: control.restartInMs ?? null,
      }),
    },
    "gateway.restart.request": {
      scope: ADMIN,
      handle(params) {
        const { reason } = readParams("gateway.restart.request", restartParams, params);
        const { coalesced, delayMs } = control.requestRestart(reason ?? "gateway.restart.request");
        const restart = { ok: true, pid: process.pid, reason, delayMs, cooldownMsApplied: delayMs, coalesced };
        return { ok: true, status: coalesced ? "coalesced" : "scheduled", restart };
      },
    },
  };
}

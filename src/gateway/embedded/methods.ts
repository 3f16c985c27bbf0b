import type { z } from "zod";
import { andThen, type Eventually } from "../../common/eventually.ts";
import { messageOf } from "../../common/text.ts";
import { WRITE_METHODS } from "../../guard/write-methods.ts";
import type { Client } from "../../identity/client.ts";
import { type Key, textKey } from "../../limits/key.ts";
import { missingScope, RpcError, unavailable, unknownMethod, writeRefusal } from "../../wire/errors.ts";
import type { Reply } from "../../wire/frames.ts";
import { readParams } from "../../wire/params.ts";
import type { GatewayContext } from "../edge/context.ts";
import { ADMIN, type Caller, mayUse } from "./access.ts";

export interface Method {
  /** The scope that a caller needs, if any. */
  readonly scope: string | undefined;
  /** Whether it spends the write budget. OpenClaw's own write methods always do. */
  readonly write?: boolean | undefined;
  handle(params: unknown, caller: Caller): unknown;
}

export type MethodTable = Readonly<Record<string, Method>>;

type Define = <Params>(
  name: string,
  scope: string,
  schema: z.ZodType<Params>,
  handle: (params: Params, caller: Caller) => unknown,
) => void;

/** A table of methods whose params are checked before they run. */
export function methodsWith(list: (define: Define) => void): MethodTable {
  const table: Record<string, Method> = {};
  list((name, scope, schema, handle) => {
    table[name] = { scope, handle: (params, caller) => handle(readParams(name, schema, params), caller) };
  });
  return table;
}

/** Takes a call through authorization, then the write budget, then its handler. */
export class Dispatcher {
  readonly #context: GatewayContext;
  #methods: ReadonlyMap<string, Method> = new Map();

  constructor(context: GatewayContext) {
    this.#context = context;
  }

  get names(): string[] {
    return [...this.#methods.keys()];
  }

  serve(methods: ReadonlyMap<string, Method>): void {
    this.#methods = methods;
    // The budgets are created now, so that `status` lists their buckets even if only other gateways have spent from
    // them.
    for (const name of WRITE_METHODS.keys()) this.#context.guard.writeBudget(name);
    for (const [name, { write }] of methods) if (write) this.#context.guard.writeBudget(name);
  }

  /** Never throws or rejects. */
  call(name: string, params: unknown, caller: Caller, client: Client): Eventually<Reply> {
    const method = this.#methods.get(name);
    const listedScope = WRITE_METHODS.get(name);
    // Only an admin learns which methods do not exist.
    const ownScope = method ? method.scope : (listedScope ?? ADMIN);
    if (listedScope && !mayUse(caller, listedScope)) return { ok: false, error: missingScope(listedScope) };
    if (ownScope && !mayUse(caller, ownScope)) return { ok: false, error: missingScope(ownScope) };
    if (!listedScope && !method?.write) return this.#run(name, method, params, caller);

    const { guard } = this.#context;
    const { address, deviceId } = caller;
    const key: Key = deviceId === undefined ? client.address : textKey(`${deviceId}@${address}`);
    return andThen(guard.spend(guard.writeBudget(name), key, 1), (spent) => {
      if (spent.allowed) return this.#run(name, method, params, caller);
      const { retryAfterMs } = spent;
      guard.reporter.emit({ type: "write-refusal", method: name, key: key.text ?? address, address, retryAfterMs });
      return { ok: false, error: writeRefusal(name, retryAfterMs) };
    });
  }

  /** The text of a reply. A payload that is not JSON, a cycle, say, becomes an error like any other fault. */
  encode<Text>(name: string, reply: Reply, write: (reply: Reply) => Text): Text {
    try {
      return write(reply);
    } catch (error) {
      return write(this.#failure(name, error));
    }
  }

  #run(name: string, method: Method | undefined, params: unknown, caller: Caller): Eventually<Reply> {
    if (!method) return { ok: false, error: unknownMethod(name) };
    try {
      const result = method.handle(params, caller);
      return result instanceof Promise ? result.then(success, (error) => this.#failure(name, error)) : success(result);
    } catch (error) {
      return this.#failure(name, error);
    }
  }

  #failure(method: string, error: unknown): Reply {
    if (error instanceof RpcError) return { ok: false, error };
    this.#context.log("error", "method failed", { method, error: messageOf(error) });
    return { ok: false, error: unavailable(`${method} failed; the gateway's log has the cause`) };
  }
}

function success(payload: unknown): Reply {
  return { ok: true, payload };
}

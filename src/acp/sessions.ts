import { RequestError } from "@agentclientprotocol/sdk";
import type { Clock } from "../common/clock.ts";
import { ACP_SESSION_BUDGET } from "../guard/policy.ts";
import { Budget } from "../limits/budget.ts";
import { textKey } from "../limits/key.ts";
import { acpRefusalMessage } from "../wire/errors.ts";
import type { Turn } from "./turn.ts";

const MAX_SESSIONS = 5000;

const INTERNAL_ERROR = -32603;
const THIS_TRANSLATOR = textKey("translator");
const KEY_PREFIX = "acp-bridge:";
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

export interface Session {
  readonly id: string;
  /** Its name on the gateway. */
  readonly key: string;
  cwd: string;
  turn?: Turn | undefined;
}

/** An error that an editor will show. The text is in `data.details` too, which is where OpenClaw puts it. */
export function failure(message: string): RequestError {
  return new RequestError(INTERNAL_ERROR, message, { details: message });
}

/** The id under which a gateway's session is offered: the UUID of one that a translator made, else its key. */
export function sessionIdOf(key: string): string {
  const id = key.slice(key.lastIndexOf(":") + 1);
  return UUID.test(id) && key.endsWith(KEY_PREFIX + id) ? id : key;
}

/** The sessions that this translator holds, and its allowance for new ones. */
export class Sessions {
  /** Least recently used first. */
  readonly #held = new Map<string, Session>();
  readonly #budget = new Budget({ ...ACP_SESSION_BUDGET, name: "acp", maxKeys: 1 });
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  all(): Session[] {
    return [...this.#held.values()];
  }

  find(id: string): Session | undefined {
    const session = this.#held.get(id);
    if (session && this.#held.delete(id)) this.#held.set(id, session);
    return session;
  }

  require(id: string): Session {
    const session = this.find(id);
    if (!session)
      throw RequestError.invalidParams({ sessionId: id }, "no such session is open; load or resume it first");
    return session;
  }

  /** Holds a session. One that is not held yet spends a slot. */
  open(id: string, cwd: string, method: "newSession" | "loadSession" | "resumeSession"): Session {
    const held = this.find(id);
    if (held) return Object.assign(held, { cwd });
    const decision = this.#budget.spend(THIS_TRANSLATOR, this.#clock.now());
    if (!decision.allowed) throw failure(acpRefusalMessage(method, decision.retryAfterMs));
    if (this.#held.size >= MAX_SESSIONS) this.#dropIdlest();
    const session = { id, cwd, key: UUID.test(id) ? KEY_PREFIX + id : id };
    this.#held.set(id, session);
    return session;
  }

  close(id: string): void {
    this.#held.get(id)?.turn?.cancel();
    this.#held.delete(id);
  }

  /** Its history stays on the gateway, so it can be loaded again. */
  #dropIdlest(): void {
    for (const { id, turn } of this.#held.values()) if (!turn) return void this.#held.delete(id);
    throw failure(`${MAX_SESSIONS} sessions are all running prompts`);
  }
}

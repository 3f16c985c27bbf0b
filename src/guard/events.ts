import type { AttributionFault } from "../identity/attribution.ts";
import type { ReleaseCause } from "../limits/lockout.ts";
import type { ScopeName } from "./policy.ts";
import type { RuleKind } from "./rule.ts";

interface AboutClient {
  readonly scope: ScopeName;
  /** The client's own key. */
  readonly client: string;
  readonly address: string;
  /** A fixed label such as `connect` or `hooks`, never text from the request. */
  readonly route: string;
  /** In the library: the check's name. */
  readonly check?: string | undefined;
  /** In the library: the account as the client gave it. */
  readonly account?: string | undefined;
}

interface AboutLock {
  readonly scope: ScopeName;
  readonly rule: RuleKind;
  /** What is locked: the client, its group, everyone, or the digest of an account. */
  readonly key: string;
}

/** `observed` marks what strict mode would have done, had it been enforced. No event ever holds a credential. */
export type GuardEvent =
  | ({ readonly type: "failure" } & AboutClient)
  | ({ readonly type: "lock"; readonly lockoutMs: number; readonly observed: boolean } & AboutClient & AboutLock)
  | ({ readonly type: "refusal"; readonly retryAfterMs: number; readonly observed: boolean } & AboutClient & AboutLock)
  | ({ readonly type: "release"; readonly cause: ReleaseCause } & AboutLock)
  | {
      readonly type: "write-refusal";
      readonly method: string;
      readonly key: string;
      readonly address: string;
      readonly retryAfterMs: number;
    }
  | { readonly type: "unlock"; readonly target: string; readonly by: string; readonly released: number }
  | { readonly type: "unattributed"; readonly peer: string; readonly cause: AttributionFault; readonly setting: string }
  | {
      readonly type: "restart";
      readonly phase: "scheduled" | "coalesced" | "started" | "finished" | "failed";
      readonly reason: string;
      readonly delayMs: number;
    };

export type GuardListener = (event: GuardEvent) => void;

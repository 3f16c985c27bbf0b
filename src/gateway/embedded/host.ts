import type { Caller } from "./access.ts";

export interface MethodOptions {
  /** The scope that a caller needs. Default: OpenClaw's scope for one of its write methods, else `operator.admin`. */
  readonly scope?: string;
  /** Whether each call spends the write budget. OpenClaw's own write methods always do. */
  readonly write?: boolean;
}

export interface Webhook {
  /** The part of the path after `hooks.path`. */
  readonly name: string;
  readonly address: string;
  /** The request's headers, without its token. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
}

/** The sender gets 200 once this returns or resolves, with the fields of an object that it returns. */
export type Receiver = (body: unknown, webhook: Webhook) => unknown;

/** What a module is handed. It registers everything before it returns. */
export interface Host {
  /**
   * Serves an RPC method. What `handle` returns is the payload.
   *
   * @example
   * host.method("time", { scope: "operator.read" }, () => ({ now: Date.now() }));
   */
  method(name: string, options: MethodOptions, handle: (params: unknown, caller: Caller) => unknown): void;
  /**
   * Receives the webhooks that are posted to `/hooks/<name>` with the hook token.
   *
   * @example
   * host.webhook("deploy", (body, { address }) => console.error(address, body));
   */
  webhook(name: string, receive: Receiver): void;
  /**
   * Declares an event, and returns the function that sends it to everyone with `scope` (default `operator.read`).
   *
   * @example
   * const added = host.event("notes.added");
   * added({ text: "hello" });
   */
  event(name: string, options?: { readonly scope?: string }): (payload?: unknown) => void;
  /**
   * An error to throw for the caller to read. Any other is logged, and the caller learns only that the call failed.
   *
   * @example
   * if (!params?.text) throw host.error("text is required");
   */
  error(message: string, code?: string): Error;
}

type Cleanup = () => unknown;

/** Runs at start and at each restart. It may return a function that undoes it. */
// biome-ignore lint/suspicious/noConfusingVoidType: a module need not return anything
export type GatewayModule = (host: Host) => void | Cleanup | Promise<void | Cleanup>;

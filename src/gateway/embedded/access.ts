import { missingScope, RpcError } from "../../wire/errors.ts";

export const ADMIN = "operator.admin";
export const WRITE = "operator.write";
export const READ = "operator.read";
export const PAIRING = "operator.pairing";

const IMPLIED_BY_WRITE = [READ, "operator.talk", "operator.sessions.write"];

export type Role = "operator" | "node";

export interface Capabilities {
  readonly caps: readonly string[];
  readonly commands: readonly string[];
  readonly permissions: Readonly<Record<string, boolean>>;
}

/** Who is calling a method. */
export interface Caller {
  readonly address: string;
  readonly role: Role;
  readonly scopes: readonly string[];
  readonly deviceId: string | undefined;
  /** For a node: what it declared, as far as that has been approved. */
  readonly capabilities: Capabilities | undefined;
}

export function holds(held: readonly string[], needed: string): boolean {
  return held.includes(needed) || held.includes(ADMIN) || (held.includes(WRITE) && IMPLIED_BY_WRITE.includes(needed));
}

/** As `holds`, but the scope `node` is for nodes, which hold no other. */
export function mayUse({ role, scopes }: Caller, scope: string): boolean {
  return scope === "node" ? role === "node" : holds(scopes, scope);
}

export function firstMissing(held: readonly string[], needed: readonly string[]): string | undefined {
  return needed.find((scope) => !holds(held, scope));
}

export function requireScopes(caller: Caller, needed: readonly string[]): void {
  const missing = firstMissing(caller.scopes, needed);
  if (missing !== undefined) throw new RpcError(missingScope(missing));
}

export function union(a: readonly string[], b: readonly string[]): string[] {
  return [...new Set([...a, ...b])];
}

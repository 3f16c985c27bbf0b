import type { ConnectParams } from "../../../wire/connect.ts";
import { ADMIN, type Capabilities, WRITE } from "../access.ts";

export const NO_CAPABILITIES: Capabilities = { caps: [], commands: [], permissions: {} };

/** What a watch may offer without an operator's approval. */
export const WATCH_CAPABILITIES: Capabilities = {
  caps: [],
  commands: ["device.info", "device.status", "system.notify"],
  permissions: { notifications: true },
};

/** Commands that reach into a node's shell, files or browser. */
const ADMIN_COMMANDS = /^(system\.(run|which|execApprovals)|browser\.proxy|fs\.listDir)(\.|$)/;

/** Sorted, so that the same declaration in another order is the same request. */
export function declaredBy({ caps, commands, permissions = {} }: ConnectParams): Capabilities {
  const sorted = (names: string[] | undefined) => [...new Set(names)].sort();
  const entries = Object.entries(permissions).sort(([a], [b]) => (a < b ? -1 : 1));
  return { caps: sorted(caps), commands: sorted(commands), permissions: Object.fromEntries(entries) };
}

/** The part of a declaration that has been approved. Declaring a permission off asks for nothing. */
export function approvedPart(declared: Capabilities, approved: Capabilities): Capabilities {
  const caps = new Set(approved.caps);
  const commands = new Set(approved.commands);
  const permissions = Object.entries(declared.permissions).filter(
    ([name, on]) => !on || approved.permissions[name] === true,
  );
  return {
    caps: declared.caps.filter((name) => caps.has(name)),
    commands: declared.commands.filter((name) => commands.has(name)),
    permissions: Object.fromEntries(permissions),
  };
}

export function asksForMore(declared: Capabilities, approved: Capabilities): boolean {
  return JSON.stringify(approvedPart(declared, approved)) !== JSON.stringify(declared);
}

/** The scopes that it takes to approve these commands, beyond pairing. */
export function scopesToApprove({ commands }: Capabilities): string[] {
  if (commands.some((command) => ADMIN_COMMANDS.test(command))) return [ADMIN];
  return commands.length > 0 ? [WRITE] : [];
}

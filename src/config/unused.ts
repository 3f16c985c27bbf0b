// Settings that mean something to OpenClaw, and nothing to a gateway or a shield of ours.
import { isRecord } from "../common/json.ts";
import { childOf, mapValues, type Tree } from "./document.ts";
import type { Written } from "./schema.ts";

/** These say how to reach a gateway, not how one behaves. */
const FOR_CLIENTS = ["gateway.mode", "gateway.remote"];
const FOR_SHIELDS = ["gateway.controlUi.basePath"];

/** The sections in which a shield follows `$include`. It may have no right to read the others' files. */
export const SHIELD_SECTIONS = ["gateway", "hooks", "env", "secrets"];

/** What a shield does without if it cannot read it. The settings of one group are dropped together. */
const NOT_NEEDED_BY_A_SHIELD = [
  ["gateway.bind", "gateway.customBindHost"],
  ...["port", "publicOrigin", "tls", "trustedProxies", "allowRealIpFallback", "nodes", "reload"].map((key) => [
    `gateway.${key}`,
  ]),
  ["hooks.mappings"],
  ["plugins"],
];

/** The settings under `gateway` and `hooks` that are switched on, but that the embedded gateway does not act on. */
export function unusedSettings(tree: Tree, written: Written): string[] {
  const unusedIn = (given: unknown, read: unknown, path: string): string[] => {
    if (FOR_CLIENTS.includes(path) || given === false || given === "off") return [];
    const hasParts = isRecord(given) || (Array.isArray(given) && (read !== undefined || given.length === 0));
    if (!hasParts) return read === undefined || FOR_SHIELDS.includes(path) ? [path] : [];
    return Object.entries(given).flatMap(([key, child]) => unusedIn(child, childOf(read, key), `${path}.${key}`));
  };
  return (["gateway", "hooks"] as const).flatMap((section) => unusedIn(tree[section] ?? {}, written[section], section));
}

/** The tree without a faulty setting, if a shield can do without it. */
export function withoutUnneeded(tree: Tree, faultyPath: string): Tree | undefined {
  const group = NOT_NEEDED_BY_A_SHIELD.find((paths) => paths.some((path) => `${faultyPath}.`.startsWith(`${path}.`)));
  return group?.reduce((rest, path) => without(rest, path.split(".")), tree);
}

function without(tree: Tree, [first, ...rest]: string[]): Tree {
  return mapValues(tree, (value, key) => {
    if (key !== first) return value;
    return rest.length > 0 && isRecord(value) ? without(value, rest) : undefined;
  });
}

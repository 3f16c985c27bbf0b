import { realpathSync } from "node:fs";
import { dirname, isAbsolute, relative, resolve, sep } from "node:path";
import JSON5 from "json5";
import { isRecord } from "../common/json.ts";
import { ConfigError } from "./config-error.ts";
import { MAX_CONFIG_BYTES, type Sources } from "./sources.ts";

export type Tree = Record<string, unknown>;

export const INCLUDE = "$include";
const MAX_DEPTH = 64;
const MAX_INCLUDE_DEPTH = 10;

/** Reads JSON5. `name` says in errors where the text came from. */
export function parseText(text: string, name: string): unknown {
  if (Buffer.byteLength(text) > MAX_CONFIG_BYTES) throw new ConfigError(name, "larger than 4 MiB");
  let value: unknown;
  try {
    value = JSON5.parse(text);
  } catch (error) {
    const { lineNumber, columnNumber, message } = error as Error & { lineNumber: number; columnNumber: number };
    const what = message.includes("end of input") ? "the text ends too soon" : "not valid JSON5";
    throw new ConfigError(name, `${what} at line ${lineNumber}, column ${columnNumber}`);
  }
  checkShape(value, name, 1);
  return value;
}

export function parseTree(text: string, name: string): Tree {
  const value = parseText(text, name);
  if (!isRecord(value)) throw new ConfigError(name, "must be an object");
  return value;
}

function checkShape(value: unknown, name: string, depth: number): void {
  if (typeof value !== "object" || value === null) return;
  if (depth > MAX_DEPTH) throw new ConfigError(name, `nested more than ${MAX_DEPTH} levels deep`);
  if (Object.hasOwn(value, "__proto__")) throw new ConfigError(name, 'the key "__proto__" is not allowed');
  for (const child of Object.values(value)) checkShape(child, name, depth + 1);
}

/**
 * A config file as written, and with every `$include` replaced, or only those in `sections`. Placeholders stay as they
 * are in both.
 */
export function readDocument(
  path: string,
  sources: Sources,
  extraRoots: readonly string[],
  sections?: readonly string[],
): { parsed: Tree; tree: Tree } {
  const roots = [dirname(path), dirname(realPath(path)), ...extraRoots].map(realPath);
  let bytesLeft = MAX_CONFIG_BYTES;

  function read(file: string): string {
    const text = sources.read(file);
    // Counted at each use, so that files which include each other many times cannot multiply.
    bytesLeft -= Buffer.byteLength(text);
    if (bytesLeft < 0) throw new ConfigError(path, "larger than 4 MiB with its includes");
    return text;
  }

  function include(target: unknown, chain: readonly string[], isRoot: boolean): unknown {
    const from = chain.at(-1) ?? path;
    if (typeof target !== "string") throw new ConfigError(from, `${INCLUDE} must be a path or a list of paths`);
    const file = includedPath(from, target);
    if (!roots.some((root) => isInside(root, realPath(file)))) {
      throw new ConfigError(file, `${INCLUDE} must stay under the config directory or OPENCLAW_INCLUDE_ROOTS`);
    }
    if (chain.includes(file)) throw new ConfigError(file, "includes itself");
    if (chain.length > MAX_INCLUDE_DEPTH)
      throw new ConfigError(file, `more than ${MAX_INCLUDE_DEPTH} levels of ${INCLUDE}`);
    return expand(parseText(read(file), file), [...chain, file], isRoot);
  }

  function expand(value: unknown, chain: readonly string[], isRoot = false): unknown {
    if (Array.isArray(value)) return value.map((item) => expand(item, chain));
    if (!isRecord(value)) return value;
    const { [INCLUDE]: targets, ...rest } = value;
    const siblings = mapValues(rest, (child, key) =>
      isRoot && sections?.includes(key) === false ? child : expand(child, chain),
    );
    if (targets === undefined) return siblings;
    const parts = [targets].flat().map((target) => include(target, chain, isRoot));
    return [...parts, ...(Object.keys(siblings).length > 0 || parts.length === 0 ? [siblings] : [])].reduce(deepMerge);
  }

  const parsed = parseTree(read(path), path);
  const tree = expand(parsed, [path], true);
  if (!isRecord(tree)) throw new ConfigError(path, "must be an object");
  checkShape(tree, path, 1);
  return { parsed, tree };
}

export function includedPath(from: string, target: string): string {
  return resolve(dirname(from), target);
}

export function mapValues(tree: Tree, map: (value: unknown, key: string) => unknown): Tree {
  return Object.fromEntries(Object.entries(tree).map(([key, value]) => [key, map(value, key)]));
}

/** The value under a key of an object or array, never one that it inherits. */
export function childOf(parent: unknown, key: string | number): unknown {
  return typeof parent === "object" && parent !== null && Object.hasOwn(parent, key)
    ? (parent as Tree)[key]
    : undefined;
}

/** As OpenClaw merges includes: objects by key, arrays end to end, anything else replaced. */
function deepMerge(base: unknown, over: unknown): unknown {
  if (Array.isArray(base) && Array.isArray(over)) return [...base, ...over];
  if (!isRecord(base) || !isRecord(over)) return over;
  return { ...base, ...mapValues(over, (value, key) => deepMerge(childOf(base, key), value)) };
}

/** A file can be missing for a moment while it is saved. Reading it reports that, and keeps it watched. */
function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

function isInside(directory: string, path: string): boolean {
  const way = relative(directory, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** What is written for a setting such as `gateway.tailscale.mode`. */
export function settingIn(tree: Tree, setting: string): unknown {
  return setting.split(".").reduce<unknown>(childOf, tree);
}

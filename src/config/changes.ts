import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../common/json.ts";
import { childOf, INCLUDE, includedPath, parseText, type Tree } from "./document.ts";
import type { Sources } from "./sources.ts";

/** One place where two trees differ. Arrays count as single values, and `undefined` is no value. */
export interface Change {
  readonly path: readonly string[];
  readonly before: unknown;
  readonly after: unknown;
}

export function changesBetween(before: unknown, after: unknown, path: readonly string[] = []): Change[] {
  if (isRecord(before) && isRecord(after)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
    return [...keys].flatMap((key) => changesBetween(childOf(before, key), childOf(after, key), [...path, key]));
  }
  return isDeepStrictEqual(before, after) ? [] : [{ path, before, after }];
}

/** A change that adds or removes a whole section, as the changes to each setting in it. */
export function leavesOf(change: Change): Change[] {
  const { path, before, after } = change;
  const whole = before === undefined ? after : after === undefined ? before : undefined;
  if (!isRecord(whole) || Object.keys(whole).length === 0) return [change];
  return changesBetween(before ?? {}, after ?? {}, path).flatMap(leavesOf);
}

/** Whether a change takes entries out of an array, which a patch may do only if it says so. */
export function dropsEntries({ before, after }: Change): boolean {
  if (!Array.isArray(before)) return false;
  const kept = new Set(Array.isArray(after) ? after.map((entry) => JSON.stringify(entry)) : []);
  return before.some((entry) => !kept.has(JSON.stringify(entry)));
}

export interface FileEdit {
  readonly file: string;
  readonly before: unknown;
  readonly after: unknown;
}

/**
 * Makes changes to the whole config in the one file where they belong: the deepest include that holds them all.
 * Changes that span files become keys beside an `$include`, which win over it.
 */
export function editFor(file: string, changes: readonly Change[], sources: Sources): FileEdit {
  const before = parseText(sources.read(file), file);
  let node = before;
  for (let depth = 0; isRecord(node); depth++) {
    const target = node[INCLUDE];
    if (typeof target === "string" && Object.keys(node).length === 1) {
      const inside = changes.map((change) => ({ ...change, path: change.path.slice(depth) }));
      return editFor(includedPath(file, target), inside, sources);
    }
    const key = changes[0]?.path[depth];
    if (key === undefined || !changes.every(({ path }) => path[depth] === key && path.length > depth + 1)) break;
    node = childOf(node, key);
  }
  const after = structuredClone(before);
  for (const change of changes) applyTo(after as Tree, change);
  return { file, before, after };
}

function applyTo(root: Tree, { path, after }: Change): void {
  let parent = root;
  for (const key of path.slice(0, -1)) {
    if (!isRecord(childOf(parent, key))) parent[key] = {};
    parent = parent[key] as Tree;
  }
  const key = path.at(-1) ?? "";
  if (after === undefined) delete parent[key];
  else parent[key] = after;
}

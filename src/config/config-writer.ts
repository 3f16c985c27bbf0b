import { readFileSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import mergePatch from "tiny-merge-patch";
import { lockDirectory } from "../storage/directory-lock.ts";
import { writePrivateSync } from "../storage/write-private.ts";
import { changesBetween, dropsEntries, editFor, type FileEdit, leavesOf } from "./changes.ts";
import { ConfigError } from "./config-error.ts";
import type { ConfigFile, Snapshot } from "./config-file.ts";
import { parseText, parseTree } from "./document.ts";
import { editText } from "./edit-text.ts";
import { restore } from "./redact.ts";
import { Sources } from "./sources.ts";

export type WriteResult =
  | { readonly outcome: "stale" }
  | {
      readonly outcome: "written";
      readonly file: string;
      readonly snapshot: Snapshot;
      readonly changedPaths: readonly string[];
    };

/** Plans a write: the edit to one file and, for a patch, the whole config that must result. */
type Plan = (current: Snapshot) => { readonly edit: FileEdit; readonly tree?: unknown };

const BYTE_ORDER_MARK = "\uFEFF";
const LOCK_TRIES = 200;

/** Changes the config file in place, one writer at a time, and only from the state that the writer has seen. */
export class ConfigWriter {
  readonly #file: ConfigFile;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(file: ConfigFile) {
    this.#file = file;
  }

  /** Applies a JSON merge patch. */
  patch(raw: string, baseHash: string, replacePaths: readonly string[]): Promise<WriteResult> {
    return this.#write(baseHash, (current) => {
      const tree = restore(mergePatch(current.tree, parseTree(raw, "raw")), [current.tree]);
      const changes = changesBetween(current.tree, tree);
      const dropping = changes
        .flatMap(leavesOf)
        .find((change) => dropsEntries(change) && !replacePaths.includes(change.path.join(".")));
      if (dropping)
        throw new ConfigError(dropping.path.join("."), "the patch drops entries; name this path in replacePaths");
      return { tree, edit: editFor(this.#file.path, changes, current.sources) };
    });
  }

  /** Replaces the settings whole. The comments of those that remain stay. */
  apply(raw: string, baseHash: string): Promise<WriteResult> {
    return this.#write(baseHash, ({ parsed, tree }) => ({
      edit: { file: this.#file.path, before: parsed, after: restore(parseTree(raw, "raw"), [parsed, tree]) },
    }));
  }

  #write(baseHash: string, plan: Plan): Promise<WriteResult> {
    const result = this.#queue.then(async () => {
      const release = await lockDirectory(dirname(realpathSync(this.#file.path)), "config", LOCK_TRIES);
      if (!release) throw new Error("another process is writing the config");
      try {
        return this.#writeNow(baseHash, plan);
      } finally {
        release();
      }
    });
    this.#queue = result.catch(() => {});
    return result;
  }

  #writeNow(baseHash: string, plan: Plan): WriteResult {
    const current = this.#file.snapshot();
    if (current.hash !== baseHash) return { outcome: "stale" };
    const { edit, tree } = plan(current);
    const text = editedText(current.sources.read(edit.file), edit);

    const draft = this.#file.snapshot(new Sources(new Map([[edit.file, text]])));
    const missed = tree === undefined ? undefined : changesBetween(draft.tree, tree)[0];
    if (missed) throw new ConfigError(missed.path.join("."), "is set through $include; edit the included file instead");
    this.#file.settingsOf(draft);

    const paths = changesBetween(current.tree, draft.tree)
      .flatMap(leavesOf)
      .map(({ path }) => path.join("."));
    if (paths.length === 0) return { outcome: "written", file: edit.file, snapshot: current, changedPaths: paths };
    // A text editor takes no lock, so check for its changes once more just before writing.
    if (current.sources.changed.length > 0) return { outcome: "stale" };
    const mark = readFileSync(edit.file, "utf8").startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
    replace(edit.file, mark + text);
    return { outcome: "written", file: edit.file, snapshot: draft, changedPaths: paths };
  }
}

function replace(file: string, text: string): void {
  try {
    writePrivateSync(file, text);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EBUSY") throw error;
    throw new ConfigError(
      file,
      "is mounted as a single file, which cannot be replaced whole; mount its directory instead",
    );
  }
}

function editedText(text: string, { file, before, after }: FileEdit): string {
  let edited: string;
  try {
    edited = editText(text, before, after);
  } catch (error) {
    throw new ConfigError(file, `cannot be edited in place: ${(error as Error).message}`);
  }
  if (!isDeepStrictEqual(parseText(edited, file), after)) throw new ConfigError(file, "cannot be edited in place");
  return edited;
}

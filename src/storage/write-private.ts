// Replaces a file whole or not at all, readable by its owner only. This is not left to `atomically` or
// `write-file-atomic`: both take a short write for a whole one, so on a full disk they put half a file in place.
import { randomBytes } from "node:crypto";
import { closeSync, existsSync, fsyncSync, openSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname } from "node:path";

/** The name of what a write leaves behind if its process is killed. */
export const UNFINISHED_WRITE = /\.[0-9a-f]{12}\.unfinished$/;

const DRAFT_OPTIONS = { mode: 0o600, flag: "wx", flush: true };

export async function writePrivate(path: string, text: string): Promise<void> {
  const { draft, commit, discard } = replacementFor(path);
  await writeFile(draft, text, DRAFT_OPTIONS).then(commit).finally(discard);
}

export function writePrivateSync(path: string, text: string): void {
  const { draft, commit, discard } = replacementFor(path);
  try {
    writeFileSync(draft, Buffer.from(text), DRAFT_OPTIONS);
    commit();
  } finally {
    discard();
  }
}

function replacementFor(path: string) {
  // A symbolic link stays one.
  const target = existsSync(path) ? realpathSync(path) : path;
  const draft = `${target}.${randomBytes(6).toString("hex")}.unfinished`;
  const commit = () => {
    const directory = openSync(dirname(target), "r");
    try {
      renameSync(draft, target);
      fsyncSync(directory);
    } finally {
      closeSync(directory);
    }
  };
  return { draft, commit, discard: () => rmSync(draft, { force: true }) };
}

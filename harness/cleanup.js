// Whatever a test, a benchmark or a part of the siege starts is ended when it is over.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const undos = [];

export const atEnd = (undo) => undos.push(undo);

/** Ends everything that has been started so far, the newest first. */
export async function cleanUp() {
  while (undos.length > 0) await undos.pop()();
}

/** A temporary directory that whoever asks for it must remove. */
export const makeDirectory = () => mkdtempSync(join(tmpdir(), "gatewarden-"));

/** A temporary directory that is removed at the end. */
export function scratch() {
  const directory = makeDirectory();
  atEnd(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

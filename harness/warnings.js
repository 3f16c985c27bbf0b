import { vi } from "vitest";
import { atEnd } from "./cleanup.js";

/** The process warnings from now until the end of the test, which are then not printed. */
export function captureWarnings() {
  const warnings = [];
  const spy = vi.spyOn(process, "emitWarning").mockImplementation((warning) => warnings.push(String(warning)));
  atEnd(() => spy.mockRestore());
  return warnings;
}

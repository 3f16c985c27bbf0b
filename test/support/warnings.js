import { onTestFinished, vi } from "vitest";

/** The process warnings from now until the end of the test, which are then not printed. */
export function captureWarnings() {
  const warnings = [];
  const spy = vi.spyOn(process, "emitWarning").mockImplementation((warning) => warnings.push(String(warning)));
  onTestFinished(() => spy.mockRestore());
  return warnings;
}

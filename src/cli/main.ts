#!/usr/bin/env node
import { messageOf, printable } from "../common/text.ts";
import { ConfigError } from "../config/config-error.ts";
import { createProgram } from "./program.ts";

/** The exit code that OpenClaw, and service managers, know as a bad config. */
const EX_CONFIG = 78;

// A reader that goes away fails the write that notices it. It must not end the process.
process.stdout.on("error", () => {});
process.stderr.on("error", () => {});

try {
  await createProgram().parseAsync();
} catch (error) {
  process.stderr.write(`gatewarden: ${printable(messageOf(error))}\n`, () =>
    process.exit(error instanceof ConfigError ? EX_CONFIG : 1),
  );
}

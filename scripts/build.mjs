// Compiles src/ to dist/. Prints to standard error only: a gateway's standard output carries webhooks.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: ["ignore", 2, 2] });
cpSync("src", "dist", { recursive: true, filter: (path) => !path.endsWith(".ts") });
chmodSync("dist/cli/main.js", 0o755);

// Makes a fresh clone runnable: installs and builds, each only when its inputs have changed.
import { execSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

// Undoes what a pack that failed midway has left in package.json.
await import("./pack.mjs");

function runIfChanged(stamp, inputs, what, command) {
  const hash = createHash("sha256");
  for (const path of inputs) hash.update(path).update(readFileSync(path));
  const digest = hash.digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  console.error(`${what}…`);
  execSync(command, { stdio: ["ignore", 2, 2] });
  writeFileSync(stamp, digest);
}

const sources = ["src", "deploy", "scripts/build"]
  .flatMap((directory) => readdirSync(directory, { recursive: true }).map((name) => `${directory}/${name}`))
  .filter((path) => statSync(path).isFile());

runIfChanged(
  "node_modules/.installed",
  ["package-lock.json"],
  "Installing dependencies",
  // npm hands its flags down to scripts, and `npm pack --dry-run` or `npm install --global` needs a real install here.
  "npm ci --global=false --dry-run=false --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error",
);
runIfChanged(
  "dist/.built",
  ["package.json", "package-lock.json", "tsconfig.json", "scripts/build.mjs", ...sources],
  "Building",
  "node scripts/build.mjs",
);

// Runs a Node script. If the real OpenClaw is installed for the tests, the script gets a network that has only loopback.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";

const command = [process.execPath, ...process.argv.slice(2)];
const asRoot = process.getuid?.() === 0 ? [] : ["--map-root-user"];
const isolate = ["unshare", "--net", ...asRoot, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
const [program, ...args] = existsSync(new URL("../.cache/openclaw", import.meta.url))
  ? [...isolate, ...command]
  : command;
spawn(program, args, { stdio: "inherit" }).on("exit", (code) => process.exit(code ?? 1));

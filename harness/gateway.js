import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { createGateway } from "../src/gateway/index.ts";
import { atEnd, scratch } from "./cleanup.js";
import { clientsOf } from "./clients.js";
import { ManualClock } from "./clock.js";
import { CLI, run } from "./programs.js";
import { configWith } from "./serve.js";

/** A gateway in this process, on a clock that the test moves. `config` is laid over the usual one, or is the file's text. */
export async function startGateway({
  config,
  sharedConfig,
  directory = scratch(),
  clock = new ManualClock(),
  ...options
} = {}) {
  const configPath = sharedConfig ?? join(directory, "openclaw.json");
  const writeConfig = (content) =>
    writeFileSync(configPath, typeof content === "string" ? content : JSON.stringify(configWith(content)), {
      mode: 0o600,
    });
  if (!sharedConfig) writeConfig(config);
  const events = [];
  const logs = [];
  const hooks = [];
  const hookOutput = new PassThrough().on("data", (line) => hooks.push(JSON.parse(line)));
  const stateDir = join(directory, "state");
  const log = (level, msg, fields) => logs.push({ level, msg, ...fields });
  const gateway = await createGateway({
    config: configPath,
    stateDir,
    port: 0,
    env: {},
    clock,
    log,
    hookOutput,
    onEvent: (event) => events.push(event),
    ...options,
  });
  atEnd(() => gateway.close());
  /** The next look at the files sees the change, and it is taken up once they have stood still for a second. */
  const standStill = () => {
    clock.advance(250);
    clock.advance(1000);
  };
  const edit = (content) => {
    writeConfig(content);
    standStill();
  };
  const cli = (...args) => run(process.execPath, [CLI, ...args, "--state-dir", stateDir]);
  const operatorToken = readFileSync(join(stateDir, "operator-token"), "utf8").trim();
  return Object.assign(
    gateway,
    clientsOf(() => gateway.port),
    { operatorToken, clock, events, logs, hooks, directory, stateDir, edit, standStill, cli },
  );
}

import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ConfigFile } from "../../config/config-file.ts";
import type { Tree } from "../../config/document.ts";
import { defaultConfigPath, userPath } from "../../config/openclaw-paths.ts";
import type { Settings } from "../../config/settings.ts";

const HOMES = "/home";

/** The OpenClaw on this machine. */
export interface OpenClaw {
  readonly path: string;
  /** The owner of its config. */
  readonly user: string;
  readonly tree: Tree;
  readonly settings: Settings;
  /** Whether a service could read its secrets, with none of the caller's variables. */
  readonly secretsAreOnFile: boolean;
}

/** Looks where OpenClaw's variables say, and then, as for someone who came through sudo, in the other homes. */
export function findOpenClaw(named: string | undefined): OpenClaw | undefined {
  const { env } = process;
  const own = named ?? userPath(env.OPENCLAW_CONFIG_PATH, env) ?? [defaultConfigPath(env)].find(existsSync);
  const others = own === undefined && existsSync(HOMES) ? readdirSync(HOMES) : [];
  const found = others.map((name) => defaultConfigPath({ HOME: join(HOMES, name) })).filter(existsSync);
  if (found.length > 1) throw new Error(`there are several OpenClaws; choose one with --config: ${found.join(", ")}`);
  const given = own ?? found[0];
  if (given === undefined) return undefined;

  const path = resolve(given);
  const fileWith = (variables: typeof env) => new ConfigFile(path, variables, dirname(path), { role: "shield" });
  const file = fileWith(env);
  const settings = file.load();
  const { auth, hooks } = fileWith({ HOME: dirname(dirname(path)) }).load();
  const secretsAreOnFile = auth.secret !== undefined && (!hooks || hooks.secret !== undefined);
  return { path, user: nameOfUser(statSync(path).uid), tree: file.snapshot().tree, settings, secretsAreOnFile };
}

/** A container's user may have no name here, and systemd takes a number too. */
function nameOfUser(uid: number): string {
  try {
    return execFileSync("id", ["-nu", String(uid)], { encoding: "utf8", stdio: "pipe" }).trim();
  } catch {
    return String(uid);
  }
}

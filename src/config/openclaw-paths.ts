// Where OpenClaw keeps its files, as its own variables say.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";

export type Env = Readonly<Record<string, string | undefined>>;

export const CONFIG_NAME = "openclaw.json";
const STATE_NAME = ".openclaw";
const HOME_MARK = /^~(?=$|\/)/;

/** A path as OpenClaw reads it: trimmed, with `~` for its home. Blank is unset. */
export function userPath(text: string | undefined, env: Env): string | undefined {
  return text?.trim() ? text.trim().replace(HOME_MARK, () => homeOf(env)) : undefined;
}

/** The file that OpenClaw runs on if `OPENCLAW_CONFIG_PATH` names none. */
export function defaultConfigPath(env: Env): string {
  const named = userPath(env.OPENCLAW_STATE_DIR, env);
  const profile = env.OPENCLAW_PROFILE?.trim();
  // A profile has a directory of its own if OpenClaw was started with `--profile`. The variable alone makes none.
  const usual = [profile && `${STATE_NAME}-${profile}`, STATE_NAME].flatMap((name) =>
    name ? [join(homeOf(env), name)] : [],
  );
  const candidates = (named ? [named] : usual).map((directory) => resolve(directory, CONFIG_NAME));
  return candidates.find(existsSync) ?? candidates[0] ?? CONFIG_NAME;
}

/** The files of variables that an OpenClaw on this config reads. The first to set a variable wins. */
export function envFilesOf(configPath: string, env: Env): string[] {
  // OpenClaw's own variable moves only the config. A file that is named by `--config` is taken to be in its state.
  const isMoved = userPath(env.OPENCLAW_CONFIG_PATH, env) === configPath && !isInOpenClawState(configPath);
  const state = resolve(
    userPath(env.OPENCLAW_STATE_DIR, env) ?? dirname(isMoved ? defaultConfigPath(env) : configPath),
  );
  // Found from the state directory and not from our home, since OpenClaw may run as another user.
  const fallback = basename(state) === STATE_NAME ? [join(dirname(state), ".config/openclaw/gateway.env")] : [];
  return [...new Set([join(state, ".env"), join(dirname(configPath), ".env"), ...fallback])];
}

export function isInOpenClawState(configPath: string): boolean {
  return basename(dirname(configPath)) === STATE_NAME;
}

function homeOf(env: Env): string {
  const [own, account = homedir()] = [env.OPENCLAW_HOME, env.HOME].map((text) =>
    /^(|undefined|null)$/.test(text?.trim() ?? "") ? undefined : text?.trim(),
  );
  return own?.replace(HOME_MARK, () => account) ?? account;
}

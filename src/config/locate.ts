import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { DEFAULT_RATE_LIMIT } from "../guard/policy.ts";
import { newToken } from "../guard/secret.ts";
import type { StateDirectory } from "../storage/state-directory.ts";
import { writePrivateSync } from "../storage/write-private.ts";
import type { ConfigFile } from "./config-file.ts";
import { CONFIG_NAME, defaultConfigPath, type Env, userPath } from "./openclaw-paths.ts";
import type { Reader } from "./settings.ts";

export interface Located {
  readonly path: string;
  /** Whether there is no file anywhere, and this is where a first run writes one. */
  readonly isNew: boolean;
}

export function locateConfig(
  named: string | undefined,
  env: Env,
  state: StateDirectory,
  role: Reader["role"],
): Located {
  const explicit = named ?? userPath(env.OPENCLAW_CONFIG_PATH, env);
  if (explicit !== undefined) return { path: resolve(explicit), isNew: false };
  if (existsSync(CONFIG_NAME)) return { path: resolve(CONFIG_NAME), isNew: false };
  if (role === "shield") {
    // The upstream's own file comes first: one left in the state directory by a plain gateway holds other secrets.
    const upstreams = defaultConfigPath(env);
    return { path: [upstreams, state.file(CONFIG_NAME)].find(existsSync) ?? upstreams, isNew: false };
  }
  return { path: state.file(CONFIG_NAME), isNew: !existsSync(state.file(CONFIG_NAME)) };
}

/** Plain JSON, so that `jq` can read the tokens. A secret from the environment is not shadowed by one in the file. */
export function writeFirstConfig(file: ConfigFile): void {
  const variables = file.variablesFor({});
  const isGiven = variables.get("OPENCLAW_GATEWAY_TOKEN") ?? variables.get("OPENCLAW_GATEWAY_PASSWORD");
  const secret = isGiven ? {} : { mode: "token", token: newToken() };
  const config = {
    gateway: {
      mode: "local",
      bind: "loopback",
      auth: { ...secret, rateLimit: DEFAULT_RATE_LIMIT },
      trustedProxies: [],
    },
    hooks: { enabled: true, token: newToken() },
  };
  writePrivateSync(file.path, `${JSON.stringify(config, null, 2)}\n`);
}

/** A secret that the config lacks: made once, then kept in the state directory. */
export function generatedSecret(state: StateDirectory, name: "token" | "hookToken"): string {
  const kept = state.secrets.read() ?? {};
  const secret = kept[name] ?? newToken();
  if (!kept[name]) state.secrets.writeSync({ ...kept, [name]: secret });
  return secret;
}

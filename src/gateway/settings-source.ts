// Where a gateway's settings come from: its config file, with its options on top.

import type { Log } from "../common/log.ts";
import { ConfigFile } from "../config/config-file.ts";
import { generatedSecret } from "../config/locate.ts";
import { type Settings, withLoopback } from "../config/settings.ts";
import { parseRanges, withBothLoopbacks } from "../identity/range.ts";
import type { StateDirectory } from "../storage/state-directory.ts";
import type { SettingsSource } from "./edge/settings-watcher.ts";
import type { GatewayOptions } from "./options.ts";

const DEFAULT_SHIELD_PORT = 18_788;

export function configFileFor(path: string, options: GatewayOptions, state: StateDirectory, log: Log): ConfigFile {
  const mentioned = new Set<string>();
  const generated = (name: "token" | "hookToken") => {
    if (!mentioned.has(name))
      log("info", "the config lacks a secret, so a generated one is used", { name, file: state.secrets.path });
    mentioned.add(name);
    return generatedSecret(state, name);
  };
  const reader =
    options.upstream === undefined
      ? ({ role: "gateway", port: options.port, generated } as const)
      : ({ role: "shield" } as const);
  return new ConfigFile(path, options.env ?? process.env, state.path, reader);
}

/** A shield takes its secrets and numbers from the upstream's file, but its address and its proxies from its own flags. */
export function settingsSourceFor(file: ConfigFile, options: GatewayOptions): SettingsSource {
  if (options.upstream === undefined) return file;
  const own: Partial<Settings> = {
    port: options.port ?? DEFAULT_SHIELD_PORT,
    // A shield always follows the file. Even an upstream that does not reload takes the file's secrets at its next restart.
    liveReload: true,
    hosts: withLoopback(options.bind ?? "127.0.0.1"),
    trust: {
      trustedProxies: withBothLoopbacks(parseRanges(options.trustedProxies ?? [], "--trusted-proxy")),
      allowRealIpFallback: false,
      loopbackMustForward: true,
    },
  };
  return {
    get stamp() {
      return file.stamp;
    },
    get changedFiles() {
      return file.changedFiles;
    },
    load() {
      const theirs = file.load();
      return { ...theirs, ...own, upstreamMayLag: !theirs.liveReload };
    },
  };
}

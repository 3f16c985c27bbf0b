import { isIP } from "node:net";
import type { Writable } from "node:stream";
import type { Clock } from "../common/clock.ts";
import { ConfigFile } from "../config/config-file.ts";
import { generatedSecret } from "../config/locate.ts";
import { type Settings, withLoopback } from "../config/settings.ts";
import type { GuardListener } from "../guard/events.ts";
import { parseRanges, withBothLoopbacks } from "../identity/range.ts";
import type { StateDirectory } from "../storage/state-directory.ts";
import type { Log } from "./edge/context.ts";
import type { SettingsSource } from "./edge/settings-watcher.ts";
import type { GatewayModule } from "./embedded/host.ts";

const DEFAULT_SHIELD_PORT = 18_788;

/** The flags of `gatewarden serve`, and a few things that only code can give. */
export interface GatewayOptions {
  readonly config?: string | undefined;
  readonly stateDir?: string | undefined;
  /** 0 picks a free one. */
  readonly port?: number | undefined;
  /** Paths of ES modules, or the functions that such modules export. */
  readonly modules?: readonly (string | GatewayModule)[] | undefined;
  readonly redis?: string | undefined;
  readonly strict?: boolean | undefined;
  readonly observe?: boolean | undefined;
  readonly exempt?: readonly string[] | undefined;
  readonly upstream?: string | undefined;
  readonly bind?: string | undefined;
  readonly trustedProxies?: readonly string[] | undefined;

  readonly onEvent?: GuardListener | undefined;
  /** Default: standard error. */
  readonly log?: Log | undefined;
  /** Where webhooks without a receiver go. Default: standard output. */
  readonly hookOutput?: Writable | undefined;
  /** Default: `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined;
  /** For tests. */
  readonly clock?: Clock | undefined;
}

/** Refuses options that would be silently ignored. */
export function checkOptions({ upstream, bind, trustedProxies = [], modules = [] }: GatewayOptions): void {
  if (upstream === undefined && (bind !== undefined || trustedProxies.length > 0)) {
    throw new Error(
      "--bind and --trusted-proxy need --upstream; a gateway takes gateway.bind and gateway.trustedProxies from its config",
    );
  }
  if (upstream !== undefined && modules.length > 0)
    throw new Error("--module cannot be used with --upstream, which serves the methods");
  if (bind !== undefined && !isIP(bind)) throw new Error("--bind must be an IP address, such as 0.0.0.0");
}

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
    // Even an upstream that does not reload will come to the file's secrets, at its next restart.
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

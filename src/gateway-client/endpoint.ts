import { accessSync, constants, existsSync } from "node:fs";
import { DEFAULT_PORT } from "../config/settings.ts";
import { isLoopbackHost, isPrivateHost } from "../identity/origin.ts";
import { readText } from "../storage/files.ts";
import { StateDirectory } from "../storage/state-directory.ts";
import { RpcError, unavailable } from "../wire/errors.ts";

/** As in deploy/gatewarden.service. */
export const SERVICE_STATE = "/var/lib/gatewarden";

/** The flags that say which gateway a command talks to. */
export interface RemoteOptions {
  readonly stateDir?: string | undefined;
  readonly url?: string | undefined;
  readonly token?: string | undefined;
  readonly tokenFile?: string | undefined;
}

export interface Endpoint {
  /** As `http` or `https`. */
  readonly url: URL;
  readonly token: string | undefined;
  readonly headers?: Readonly<Record<string, string>>;
}

/** The gateway that is running on a state directory now, if any. A killed one leaves its file behind. */
export function runningGateway(state: StateDirectory) {
  const running = state.running.read();
  try {
    if (running) process.kill(running.pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return undefined;
  }
  return running;
}

/** The state directory that a command means. Without a flag, that is the service's if no gateway runs on the user's own. */
export function stateOf({ stateDir }: RemoteOptions): StateDirectory {
  const own = new StateDirectory(stateDir);
  if (stateDir !== undefined || runningGateway(own) || !existsSync(SERVICE_STATE)) return own;
  try {
    accessSync(SERVICE_STATE, constants.R_OK);
  } catch {
    throw new Error(
      `the service keeps its state in ${SERVICE_STATE}; run this as the user who owns that, or with sudo`,
    );
  }
  return new StateDirectory(SERVICE_STATE);
}

/**
 * Where a command goes. Without `--url` that is the gateway on this machine, with its admin token. A shield accepts that
 * token on its own routes, but adds no credential of its own to the gateway protocol.
 */
export function endpointFor(options: RemoteOptions, purpose: "operator" | "protocol"): Endpoint {
  const given = (options.tokenFile === undefined ? options.token : readText(options.tokenFile))?.trim();
  if (given === "") throw new Error(`${options.tokenFile ?? "--token"} is empty`);
  if (options.url !== undefined) return { url: parseUrl(options.url), token: given };

  // An editor's translator must not fail for a service that is another user's.
  const state = purpose === "operator" ? stateOf(options) : new StateDirectory(options.stateDir);
  const running = runningGateway(state);
  if (running && (purpose === "operator" || !running.started.upstream))
    return { url: new URL(running.url), token: given ?? running.adminToken };
  // A gateway that was named by its directory may be between processes, and no other may stand in for it.
  if (!running && (purpose === "operator" || options.stateDir !== undefined)) {
    throw new RpcError(
      unavailable(`no gateway is running on ${state.path}; start one, or give --state-dir or --url`, 500),
    );
  }
  const { OPENCLAW_GATEWAY_TOKEN: token, OPENCLAW_GATEWAY_PASSWORD: password } = process.env;
  return {
    url: parseUrl(running?.started.upstream ?? `http://127.0.0.1:${DEFAULT_PORT}`),
    token: given ?? (token || password || undefined),
  };
}

function parseUrl(text: string): URL {
  if (!/^(ws|http)s?:\/\//i.test(text) || !URL.canParse(text))
    throw new Error("--url must be a ws, wss, http or https URL");
  const url = new URL(text.replace(/^ws/i, "http"));
  const isNearby = isLoopbackHost(url.hostname) || isPrivateHost(url.hostname) || !/[.:]/.test(url.hostname);
  if (url.protocol === "http:" && !isNearby)
    throw new Error(`${url.hostname} is a public host, so the secret needs wss:// or https://`);
  return url;
}

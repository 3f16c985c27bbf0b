import { isIP } from "node:net";
import { networkInterfaces } from "node:os";
import type { AuthRateLimit } from "../guard/policy.ts";
import { parseAddress } from "../identity/address.ts";
import type { ProxyTrust } from "../identity/attribution.ts";
import { isLoopbackHost, normalizeOrigin, type OriginPolicy } from "../identity/origin.ts";
import { anyContains, parseRange, parseRanges, withBothLoopbacks } from "../identity/range.ts";
import { ConfigError } from "./config-error.ts";
import type { Tree } from "./document.ts";
import { checkTree, type Written } from "./schema.ts";
import { unusedSettings } from "./unused.ts";
import { isShortVariable, type SecretRef, type Variables } from "./variables.ts";

export const DEFAULT_PORT = 18_789;
export const DEFAULT_HOOKS_PATH = "/hooks";
const LOOPBACK = "127.0.0.1";
const OWN_ROUTES = /^\/(gatewarden(\/.*)?|api(\/v1(\/admin(\/rpc)?)?|\/nodes(\/watch.*)?)?|(health|ready|startup)z?)$/;
const TAILNET = parseRanges(["100.64.0.0/10"], "tailnet");

export type AuthMode = "token" | "password" | "none";

export interface Settings {
  readonly port: number;
  /** The addresses to listen on. */
  readonly hosts: readonly string[];
  readonly auth: SecretSetting & { readonly mode: AuthMode };
  readonly hooks: HookSettings | undefined;
  readonly rateLimit: AuthRateLimit;
  readonly trust: ProxyTrust;
  readonly origins: OriginPolicy;
  readonly remoteHttpRpc: boolean;
  readonly autoApproveLocal: boolean;
  readonly liveReload: boolean;
  /** Set in a shield whose upstream does not follow the file, and so may run on an older one. */
  readonly upstreamMayLag?: boolean;
  /** The URL that setup codes send devices to. */
  readonly publicUrl: string | undefined;
  /** Where an upstream serves its Control UI, without a trailing slash. */
  readonly controlUiPath: string;
  /** What was found and ignored, for the log. */
  readonly warnings: readonly string[];
}

interface SecretSetting {
  /** In a shield, a secret that cannot be read here is `undefined`, and the upstream judges it. */
  readonly secret: string | undefined;
  readonly isGenerated: boolean;
}

export type SecretName = "token" | "hookToken";

export interface HookSettings extends SecretSetting {
  readonly path: string;
  /** The names under `path` that `hooks.mappings` lists. */
  readonly mapped: readonly string[];
}

/**
 * Who reads the config. A gateway generates the secrets that it lacks; a shield reads its upstream's, and generates
 * none.
 */
export type Reader =
  | { readonly role: "gateway"; readonly port?: number | undefined; generated(name: SecretName): string }
  | { readonly role: "shield" };

type ReadSecret = (given: string | SecretRef | undefined, setting: string, name: SecretName) => SecretSetting;

/** `configured` names the secrets that the operator has set while this process ran. Those are never generated. */
export function settingsFrom(
  tree: Tree,
  variables: Variables,
  reader: Reader,
  configured: ReadonlySet<SecretName>,
): Settings {
  const written = checkTree(tree, variables);
  const readSecret = secretReader(variables, reader, configured);
  const { gateway, plugins } = written;
  if (gateway.tls.enabled && reader.role === "gateway") {
    throw new ConfigError(
      "gateway.tls.enabled",
      "TLS is not supported here; end it in nginx or Caddy, and set this to false",
    );
  }
  const auth = authFrom(written, variables, reader, readSecret);
  const hosts = hostsFrom(written, variables);
  if (auth.mode === "none" && !hosts.every(isLoopbackHost)) {
    throw new ConfigError("gateway.auth.mode", '"none" is allowed only while gateway.bind is "loopback"');
  }
  const range = "one address or CIDR range";
  const trustedProxies = variables.list(gateway.trustedProxies, "gateway.trustedProxies", parseRange, range);
  const unused = reader.role === "gateway" ? unusedSettings(tree, written) : [];
  if (unused.length > 0) variables.warnings.push(`these settings do nothing in this gateway: ${unused.join(", ")}`);
  const pairingUrl = plugins.entries["device-pair"].config.publicUrl;
  const publicUrl = pairingUrl ?? gateway.publicOrigin;
  return {
    port: (reader.role === "gateway" ? reader.port : undefined) ?? portFrom(variables) ?? gateway.port ?? DEFAULT_PORT,
    hosts,
    auth,
    hooks: hooksFrom(written, variables, reader, readSecret),
    rateLimit: gateway.auth.rateLimit,
    trust: {
      trustedProxies: withBothLoopbacks(trustedProxies),
      allowRealIpFallback: gateway.allowRealIpFallback ?? false,
    },
    origins: {
      allowedOrigins: variables.list(
        gateway.controlUi.allowedOrigins,
        "gateway.controlUi.allowedOrigins",
        normalizeOrigin,
        "an origin",
      ),
      hostHeaderFallback: gateway.controlUi.dangerouslyAllowHostHeaderOriginFallback ?? false,
    },
    remoteHttpRpc: plugins.entries["admin-http-rpc"].enabled ?? false,
    autoApproveLocal: gateway.nodes.pairing.autoApproveLocal ?? true,
    liveReload: gateway.reload.mode !== "off",
    publicUrl:
      publicUrl &&
      variables.fill(publicUrl, pairingUrl ? "plugins.entries.device-pair.config.publicUrl" : "gateway.publicOrigin"),
    controlUiPath: tidyPath(variables.fill(gateway.controlUi.basePath ?? "", "gateway.controlUi.basePath")),
    warnings: [...new Set(variables.warnings)],
  };
}

function authFrom(
  { gateway: { auth } }: Written,
  variables: Variables,
  reader: Reader,
  readSecret: ReadSecret,
): Settings["auth"] {
  const fromEnv = {
    token: variables.get("OPENCLAW_GATEWAY_TOKEN"),
    password: variables.get("OPENCLAW_GATEWAY_PASSWORD"),
  };
  if (!auth.mode && auth.token !== undefined && auth.password !== undefined) {
    throw new ConfigError("gateway.auth.mode", "is needed when both a token and a password are set");
  }
  // As in OpenClaw, a password from anywhere decides, even beside a token in the file.
  const mode = auth.mode ?? ((auth.password ?? fromEnv.password) === undefined ? "token" : "password");
  if (!auth.mode && mode === "password" && (auth.token ?? fromEnv.token) !== undefined)
    variables.warnings.push(
      'the token is ignored, since a password is set too; to use it, set gateway.auth.mode to "token"',
    );
  if (mode === "trusted-proxy" || (mode === "none" && reader.role === "shield")) {
    throw new ConfigError(
      "gateway.auth.mode",
      `"${mode}" is not supported by a ${reader.role}; use "token" or "password"`,
    );
  }
  if (mode === "none") return { mode, secret: undefined, isGenerated: false };
  const ref = fromEnv[mode] === undefined ? undefined : { source: "env", id: `OPENCLAW_GATEWAY_${mode.toUpperCase()}` };
  return { mode, ...readSecret(auth[mode] ?? ref, `gateway.auth.${mode}`, "token") };
}

function secretReader(variables: Variables, reader: Reader, configured: ReadonlySet<SecretName>): ReadSecret {
  return (given, setting, name) => {
    if (given === undefined && reader.role === "gateway") {
      if (configured.has(name))
        throw new ConfigError(setting, "is no longer set; set it again, or start a new process to have one generated");
      return { secret: reader.generated(name), isGenerated: true };
    }
    try {
      return { secret: given === undefined ? undefined : variables.secret(given, setting), isGenerated: false };
    } catch (error) {
      if (reader.role === "shield" && error instanceof ConfigError) return { secret: undefined, isGenerated: false };
      throw error;
    }
  };
}

function hooksFrom(
  { hooks }: Written,
  variables: Variables,
  reader: Reader,
  readSecret: ReadSecret,
): HookSettings | undefined {
  if (!(hooks.enabled ?? reader.role === "gateway")) return undefined;
  const path = tidyPath(variables.fill(hooks.path?.trim() || DEFAULT_HOOKS_PATH, "hooks.path"));
  if (path === "" || (reader.role === "gateway" && OWN_ROUTES.test(path)))
    throw new ConfigError("hooks.path", "would hide the gateway's own routes");
  const mapped = hooks.mappings.flatMap(({ match }) => (match.path ? [tidyPath(match.path).slice(1)] : []));
  // OpenClaw does not fill in `$NAME` here, so the variable's value is not the token that an upstream expects.
  const isUpstreams = reader.role === "shield" && isShortVariable(hooks.token ?? "");
  return { path, mapped, ...readSecret(isUpstreams ? undefined : hooks.token, "hooks.token", "hookToken") };
}

/** Compose files put a host before the port, and Kubernetes sets this variable to the URL of a service so named. */
function portFrom(variables: Variables): number | undefined {
  const text = variables.get("OPENCLAW_GATEWAY_PORT")?.trim();
  if (!text) return undefined;
  const port = Number(/^(?:\[[^\]]+\]:|[^:]+:)?(\d+)$/.exec(text)?.[1]);
  if (port >= 1 && port <= 65_535) return port;
  variables.warnings.push("OPENCLAW_GATEWAY_PORT is ignored: it is neither a port nor host:port");
  return undefined;
}

function hostsFrom({ gateway }: Written, variables: Variables): string[] {
  if (gateway.bind === "lan") return ["0.0.0.0"];
  if (gateway.bind === "tailnet") return withLoopback(tailnetAddress() ?? LOOPBACK);
  if (gateway.bind !== "custom") return [LOOPBACK];
  const host = variables.fill(gateway.customBindHost ?? "", "gateway.customBindHost").trim();
  if (!isIP(host))
    throw new ConfigError("gateway.customBindHost", 'must be an IP address when gateway.bind is "custom"');
  return withLoopback(host);
}

/** The local commands need loopback, whatever else the gateway listens on. */
export function withLoopback(host: string): string[] {
  return [LOOPBACK, "0.0.0.0", "::"].includes(host) ? [host] : [host, LOOPBACK];
}

function tailnetAddress(): string | undefined {
  const own = Object.values(networkInterfaces()).flatMap((entries) => entries?.map(({ address }) => address) ?? []);
  return own.find((text) => {
    const address = parseAddress(text);
    return address && anyContains(TAILNET, address);
  });
}

/** One leading slash and none trailing; the root is empty. */
function tidyPath(path: string): string {
  return path
    .trim()
    .split("/")
    .filter(Boolean)
    .map((part) => `/${part}`)
    .join("");
}

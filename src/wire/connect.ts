import * as z from "zod";

export const PROTOCOL = 4;
export const OLDEST_PROBE_PROTOCOL = 3;

const APP_IDS = "control-ui browser-copilot tui macos linux ios watchos android worker probe".split(" ");
const CLIENT_IDS = ["cli", "gateway-client", "node-host", "test", "fingerprint", "webchat", "webchat-ui"];
const ALL_IDS = [...CLIENT_IDS, ...APP_IDS.map((app) => `openclaw-${app}`)];

const text = z.string().min(1);
const texts = z.array(text);
const ignored = z.unknown().optional();

const clientShape = {
  id: text,
  version: text,
  platform: text,
  mode: text,
  displayName: text.optional(),
  deviceFamily: text.optional(),
};
const authShape = {
  token: z.string().optional(),
  password: z.string().optional(),
  deviceToken: z.string().optional(),
  bootstrapToken: z.string().optional(),
};
const deviceShape = { id: text, publicKey: text, signature: text, signedAt: z.int().min(0), nonce: z.string() };
const connectShape = {
  minProtocol: z.int().min(1),
  maxProtocol: z.int().min(1),
  role: text.optional(),
  scopes: texts.optional(),
  caps: texts.optional(),
  commands: texts.optional(),
  permissions: z.record(z.string(), z.boolean()).optional(),
};

/** The fields that the limits look at. A relay reads these and lets the rest pass. */
export const relayedConnectSchema = z.object({
  ...connectShape,
  client: z.object(clientShape),
  device: z.object(deviceShape).optional(),
  auth: z.looseObject(authShape).optional(),
});

/** The whole of a connect, for a gateway that answers it. Unknown keys are refused. */
export const connectSchema = z.strictObject({
  ...connectShape,
  client: z.strictObject({
    ...clientShape,
    id: z.enum(ALL_IDS),
    mode: z.enum(["cli", "ui", "webchat", "backend", "node", "worker", "probe", "test"]),
    buildId: ignored,
    instanceId: ignored,
    modelIdentifier: ignored,
    timeZone: ignored,
  }),
  device: z.strictObject(deviceShape).optional(),
  auth: z.strictObject({ ...authShape, approvalRuntimeToken: ignored, agentRuntimeIdentityToken: ignored }).optional(),
  locale: ignored,
  userAgent: ignored,
  pathEnv: ignored,
  computerUse: ignored,
  workerRuns: ignored,
  modelCatalog: ignored,
});

export type ConnectParams = z.infer<typeof relayedConnectSchema>;

/** A connect's credentials by what they are meant for, trimmed, with blank ones dropped. */
export interface Offered {
  readonly token: string | undefined;
  readonly deviceToken: string | undefined;
  readonly bootstrapToken: string | undefined;
  /** The one value to compare with the shared secret. */
  readonly secret: string | undefined;
}

export function offeredBy({ auth }: ConnectParams, mode: string): Offered {
  const deviceToken = auth?.deviceToken?.trim() || undefined;
  const password = auth?.password?.trim() || undefined;
  const given = auth?.token?.trim() || undefined;
  // The official client sends a stored device token in both fields.
  const token = given === deviceToken ? undefined : given;
  const secret = mode === "password" ? (password ?? token) : (token ?? password);
  return { token, deviceToken, bootstrapToken: auth?.bootstrapToken?.trim() || undefined, secret };
}

/** Who connects, for events. Call it once the device's proof has been checked. No text of the client's own is kept. */
export function senderOf({ client, device }: ConnectParams): { app: string; device: string | undefined } {
  return { app: ALL_IDS.find((id) => id === client.id) ?? "other", device: device?.id };
}

export function roleOf(params: ConnectParams): string {
  return params.role ?? "operator";
}

export function speaksOurProtocol(params: ConnectParams): boolean {
  const { minProtocol, maxProtocol, role, client } = params;
  const mayLag = client.mode === "probe" || (role === "node" && client.mode === "node");
  return minProtocol <= PROTOCOL && maxProtocol >= Math.max(minProtocol, mayLag ? OLDEST_PROBE_PROTOCOL : PROTOCOL);
}

export function isControlUi({ client }: ConnectParams): boolean {
  return client.id === "openclaw-control-ui";
}

function isWebchat({ client }: ConnectParams): boolean {
  return client.mode === "webchat" || client.id === "webchat-ui";
}

/** Whether the client says that it is one of OpenClaw's web pages. */
export function isPage(params: ConnectParams): boolean {
  return isControlUi(params) || isWebchat(params);
}

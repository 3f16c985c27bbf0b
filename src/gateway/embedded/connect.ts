import { randomUUID } from "node:crypto";
import { andThen } from "../../common/eventually.ts";
import { VERSION } from "../../common/version.ts";
import { connectSchema, PROTOCOL, roleOf, speaksOurProtocol } from "../../wire/connect.ts";
import { INVALID_ROLE, protocolMismatch } from "../../wire/connect-errors.ts";
import type { Challenge } from "../../wire/device-proof.ts";
import { isError, STARTING } from "../../wire/errors.ts";
import { challengeFrame, type RequestFrame, responseFrame } from "../../wire/frames.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { Handshake } from "../edge/handshake.ts";
import { INPUT_LIMITS } from "../edge/input-limits.ts";
import { invalidConnect, refuseOrigin } from "../edge/screen-connect.ts";
import type { Admission } from "./admission.ts";
import { authenticate } from "./authenticate.ts";
import type { Devices } from "./devices/devices.ts";
import type { Dispatcher } from "./methods.ts";
import { Session } from "./session.ts";
import { type Sessions, TICK_INTERVAL_MS } from "./sessions.ts";

export interface Services {
  readonly context: GatewayContext;
  readonly devices: Devices;
  readonly dispatcher: Dispatcher;
  readonly sessions: Sessions;
  eventNames(): string[];
}

/** Challenges a new socket, and turns its connect into a session or a refusal. */
export function greet(services: Services, handshake: Handshake): void {
  const challenge = { nonce: randomUUID(), ts: Date.now() };
  handshake.onConnect = (frame) => answerConnect(services, handshake, frame, challenge);
  handshake.ws.send(challengeFrame(challenge.nonce, challenge.ts));
}

function answerConnect(services: Services, handshake: Handshake, frame: RequestFrame, challenge: Challenge): unknown {
  const { context, devices } = services;
  const parsed = connectSchema.safeParse(frame.params);
  if (!parsed.success) return handshake.refuse(invalidConnect(parsed.error, frame.params));
  const params = parsed.data;
  if (!speaksOurProtocol(params)) return handshake.refuse(protocolMismatch(params));
  const role = roleOf(params);
  if (role !== "operator" && role !== "node") return handshake.refuse(INVALID_ROLE);
  const badOrigin = refuseOrigin(context, handshake, params);
  if (badOrigin) return andThen(badOrigin, (error) => handshake.refuse(error));

  const scopes = role === "operator" ? [...new Set(params.scopes)] : [];
  const connect = { params, role, scopes, client: handshake.client, challenge, route: "connect" } as const;
  return andThen(authenticate(context, devices, connect), (result) => {
    if (isError(result)) return handshake.refuse(result);
    if (handshake.isOpen && !handshake.isOutdated) return startSession(services, handshake, frame.id, result);
    result.undo?.();
    handshake.refuse(STARTING);
  });
}

function startSession(services: Services, handshake: Handshake, connectId: string, admission: Admission): void {
  const session = new Session(handshake, admission, services.dispatcher);
  handshake.ws.once("close", services.sessions.add(session));
  const { deviceId } = admission.caller;
  if (deviceId) services.context.deviceConnections.add(deviceId, handshake);
  session.send(responseFrame(connectId, { ok: true, payload: hello(services, admission) }));
  handshake.admit(session.receive);
}

function hello({ context, dispatcher, eventNames }: Services, { caller, method, token, extraToken }: Admission) {
  return {
    type: "hello-ok",
    protocol: PROTOCOL,
    server: { version: VERSION, connId: randomUUID() },
    features: { methods: dispatcher.names, events: eventNames() },
    snapshot: { presence: [], health: {}, stateVersion: { presence: 0, health: 0 }, uptimeMs: context.uptimeMs },
    auth: {
      method,
      role: caller.role,
      scopes: caller.scopes,
      deviceToken: token?.deviceToken,
      issuedAtMs: token?.issuedAtMs,
      deviceTokens: extraToken && [extraToken],
    },
    policy: {
      maxPayload: INPUT_LIMITS.frameBytes,
      maxBufferedBytes: INPUT_LIMITS.unreadOutputBytes,
      tickIntervalMs: TICK_INTERVAL_MS,
    },
  };
}

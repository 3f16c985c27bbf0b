import type { Writable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { ConfigFile } from "../../config/config-file.ts";
import type { Settings } from "../../config/settings.ts";
import { originProblem } from "../../identity/origin.ts";
import type { StateDirectory } from "../../storage/state-directory.ts";
import { CLOSES, type Close } from "../../wire/frames.ts";
import { GATEWAY_STARTING, type HttpAnswer, json, LIVE, methodNotAllowed, NOT_FOUND, send } from "../../wire/http.ts";
import type { Backend, ShutdownEvent } from "../edge/backend.ts";
import type { GatewayContext } from "../edge/context.ts";
import { Handshake } from "../edge/handshake.ts";
import { earlyHookAnswer, withHookToken, withSharedSecret } from "../edge/http-auth.ts";
import type { Control } from "../edge/lifecycle.ts";
import { type Exchange, isUnder, type Upgrade } from "../edge/request.ts";
import { LIVENESS_PATHS } from "../edge/router.ts";
import { configMethods } from "./config-methods.ts";
import { greet, type Services } from "./connect.ts";
import { coreMethods } from "./core-methods.ts";
import { deviceMethods } from "./devices/device-methods.ts";
import { Devices, PAIRING_EVENTS } from "./devices/devices.ts";
import { nodeMethods } from "./devices/node-methods.ts";
import { WATCH_PATH, WatchRoutes } from "./devices/watch.ts";
import { deliverHook } from "./hooks.ts";
import type { GatewayModule } from "./host.ts";
import { callOverHttp, RPC_PATH } from "./http-rpc.ts";
import { Dispatcher } from "./methods.ts";
import { Modules } from "./modules.ts";
import type { Session } from "./session.ts";
import { Sessions } from "./sessions.ts";

export interface EmbeddedOptions {
  readonly config: ConfigFile;
  readonly state: StateDirectory;
  readonly modules: readonly (string | GatewayModule)[];
  /** Where webhooks without a receiver go. */
  readonly hookOutput: Writable;
}

/** The backend that answers for itself. */
export class EmbeddedBackend implements Backend {
  readonly #services: Services;
  readonly #modules: Modules;
  readonly #watch: WatchRoutes;
  readonly #hookOutput: Writable;

  constructor(context: GatewayContext, control: Control, options: EmbeddedOptions) {
    const sessions = new Sessions(context.clock);
    const devices = new Devices(context, options.state, sessions);
    const builtIn = {
      ...coreMethods(context, control, sessions),
      ...configMethods(options.config, control),
      ...deviceMethods(context, devices),
      ...nodeMethods(devices),
    };
    const eventNames = () => [
      "connect.challenge",
      "tick",
      "shutdown",
      ...PAIRING_EVENTS,
      ...this.#modules.served.events,
    ];
    this.#services = { context, devices, sessions, eventNames, dispatcher: new Dispatcher(context) };
    this.#modules = new Modules(options.modules, builtIn, sessions, context.log);
    this.#watch = new WatchRoutes(context, devices);
    this.#hookOutput = options.hookOutput;
  }

  request(exchange: Exchange): unknown {
    const { context, dispatcher } = this.#services;
    const { req, res, path } = exchange;
    const { hooks } = context.settings;
    if (hooks && isUnder(path, hooks.path)) {
      const early = earlyHookAnswer(context, exchange);
      if (early) return send(res, early);
      return withHookToken(context, exchange, () =>
        this.#whenReady(exchange, () =>
          deliverHook(context, exchange, hooks, this.#modules.served.receivers, this.#hookOutput),
        ),
      );
    }
    if (path === RPC_PATH) {
      if (req.method !== "POST") return send(res, methodNotAllowed("POST"));
      return withSharedSecret(context, exchange, "rpc", () =>
        this.#whenReady(exchange, () => callOverHttp(context, dispatcher, exchange)),
      );
    }
    if (isUnder(path, WATCH_PATH)) return this.#whenReady(exchange, () => this.#watch.answer(exchange));
    const probe = probeAnswer(path, context.ready);
    return send(
      res,
      probe && req.method !== "GET" && req.method !== "HEAD" ? methodNotAllowed("GET, HEAD") : (probe ?? NOT_FOUND),
    );
  }

  upgrade(upgrade: Upgrade): void {
    Handshake.accept(this.#services.context, upgrade, (handshake) => greet(this.#services, handshake));
  }

  async load(signal?: AbortSignal): Promise<void> {
    await this.#modules.load(signal);
    this.#services.dispatcher.serve(this.#modules.served.methods);
  }

  disconnect(close: Close, shutdown?: ShutdownEvent): void {
    if (shutdown) this.#services.sessions.broadcast("shutdown", shutdown);
    this.#services.sessions.closeWhere(() => true, close);
  }

  dropOutdated(before: Settings, after: Settings): void {
    const { sessions } = this.#services;
    const usedSecret = ({ admission }: Session) => admission.method === "token" || admission.method === "password";
    const lostOrigin = ({ headers, client }: Session) =>
      headers.origin !== undefined &&
      originProblem(headers.origin, headers.host, client.loopback, after.origins) !== undefined;
    if (before.auth.secret !== after.auth.secret) sessions.closeWhere(usedSecret, CLOSES.authChanged);
    sessions.closeWhere(isDeepStrictEqual(before.trust, after.trust) ? lostOrigin : () => true, CLOSES.policyChanged);
  }

  async close(): Promise<void> {
    this.#services.sessions.stop();
    await this.#services.devices.registry.settled();
    await this.#modules.unload();
  }

  async #whenReady({ res }: Exchange, answer: () => HttpAnswer | Promise<HttpAnswer>): Promise<void> {
    send(res, this.#services.context.ready ? await answer() : GATEWAY_STARTING);
  }
}

/** The probes take no credential, so they offer nothing to guess at. */
function probeAnswer(path: string, ready: boolean): HttpAnswer | undefined {
  const status = ready ? 200 : 503;
  if (path === "/ready" || path === "/readyz") return json(status, { ready });
  if (path === "/startup" || path === "/startupz")
    return json(status, { ok: ready, status: ready ? "started" : "starting" });
  return LIVENESS_PATHS.includes(path) ? LIVE : undefined;
}

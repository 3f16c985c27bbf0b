import type { Writable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { ConfigFile } from "../../config/config-file.ts";
import type { Settings } from "../../config/settings.ts";
import { originProblem } from "../../identity/origin.ts";
import type { StateDirectory } from "../../storage/state-directory.ts";
import { CLOSES, type Close } from "../../wire/frames.ts";
import { GATEWAY_STARTING, type HttpAnswer, methodNotAllowed, NOT_FOUND, send } from "../../wire/http.ts";
import type { Backend, ShutdownEvent } from "../edge/backend.ts";
import type { GatewayContext } from "../edge/context.ts";
import { Handshake } from "../edge/handshake.ts";
import { earlyHookAnswer, withHookToken, withSharedSecret } from "../edge/http-auth.ts";
import type { Control } from "../edge/lifecycle.ts";
import { isLivenessProbe, isProbe, probeAnswer } from "../edge/probes.ts";
import { type Exchange, isUnder, type Upgrade } from "../edge/request.ts";
import { configMethods } from "./config-methods.ts";
import { greet, type Services } from "./connect.ts";
import { coreMethods } from "./core-methods.ts";
import { deviceMethods } from "./devices/device-methods.ts";
import { Devices, PAIRING_EVENTS } from "./devices/devices.ts";
import { nodeMethods } from "./devices/node-methods.ts";
import { WATCH_PATH, WatchRoutes } from "./devices/watch.ts";
import { HookDelivery } from "./hooks.ts";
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
  readonly #hooks: HookDelivery;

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
    this.#hooks = new HookDelivery(context, options.hookOutput);
  }

  request(exchange: Exchange): unknown {
    const { context, dispatcher } = this.#services;
    const { req, res, path } = exchange;
    const { hooks } = context.settings;
    if (hooks && isUnder(path, hooks.path)) {
      const early = earlyHookAnswer(context, exchange);
      if (early) return send(res, early);
      return withHookToken(context, exchange, () =>
        this.#whenReady(exchange, () => this.#hooks.answer(exchange, hooks, this.#modules.served.receivers)),
      );
    }
    if (path === RPC_PATH) {
      if (req.method !== "POST") return send(res, methodNotAllowed("POST"));
      return withSharedSecret(context, exchange, "rpc", () =>
        this.#whenReady(exchange, () => callOverHttp(context, dispatcher, exchange)),
      );
    }
    if (isUnder(path, WATCH_PATH)) return this.#whenReady(exchange, () => this.#watch.answer(exchange));
    if (!isProbe(path)) return send(res, NOT_FOUND);
    const isRead = req.method === "GET" || req.method === "HEAD";
    return send(res, isRead ? probeAnswer(path, this.passesProbe(path)) : methodNotAllowed("GET, HEAD"));
  }

  passesProbe(path: string): boolean {
    return isLivenessProbe(path) || this.#services.context.ready;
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

  applySettings(before: Settings, after: Settings): void {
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

import { type ConnectOptions, GatewayConnection } from "../gateway-client/connection.ts";
import { DeviceIdentity } from "../gateway-client/device-identity.ts";
import { endpointFor, type RemoteOptions, runningGateway } from "../gateway-client/endpoint.ts";
import { retry } from "../library/retry/retry.ts";
import { StateDirectory } from "../storage/state-directory.ts";

/** Long enough for OpenClaw to restart. */
const CONNECT_PATIENCE_MS = 20_000;

/** The translator's connection to the gateway. It is opened again whenever it is needed, so it survives restarts. */
export class ReconnectingGateway {
  readonly #remote: RemoteOptions;
  readonly #options: ConnectOptions;
  readonly #closing = new AbortController();
  #connection: GatewayConnection | undefined;
  #opening: Promise<GatewayConnection> | undefined;

  constructor(remote: RemoteOptions, listener: Pick<ConnectOptions, "onEvent" | "onClose">) {
    const state = new StateDirectory(remote.stateDir);
    this.#remote = runningGateway(state) ? { ...remote, stateDir: state.path } : remote;
    this.#options = {
      ...listener,
      displayName: "gatewarden acp",
      scopes: ["operator.read", "operator.write", "operator.approvals"],
      caps: ["tool-events", "exec-approvals"],
      identity: new DeviceIdentity(state),
    };
  }

  async get(): Promise<GatewayConnection> {
    if (this.#connection?.isOpen) return this.#connection;
    this.#opening ??= this.#open().finally(() => (this.#opening = undefined));
    return this.#opening;
  }

  close(): void {
    this.#closing.abort();
    this.#connection?.close();
  }

  async #open(): Promise<GatewayConnection> {
    const { signal } = this.#closing;
    // Looked up at each try: a new process has a new admin token, and a token file may have been replaced.
    const connect = () => GatewayConnection.open(endpointFor(this.#remote, "protocol"), this.#options);
    this.#connection = await retry(connect, { signal, deadlineMs: CONNECT_PATIENCE_MS });
    if (signal.aborted) this.#connection.close();
    return this.#connection;
  }
}

import type { StateDirectory } from "../../../storage/state-directory.ts";
import { CLOSES } from "../../../wire/frames.ts";
import type { GatewayContext } from "../../edge/context.ts";
import { type Capabilities, PAIRING, type Role } from "../access.ts";
import type { Sessions } from "../sessions.ts";
import type { Profile } from "./device.ts";
import { Registry } from "./registry.ts";
import { Requests } from "./requests.ts";
import { SetupCodes } from "./setup-codes.ts";

export const PAIRING_EVENTS = [
  "device.pair.requested",
  "device.pair.resolved",
  "node.pair.requested",
  "node.pair.resolved",
] as const;

export interface DeviceAsk extends Profile {
  readonly role: Role;
  readonly roles: readonly Role[];
  readonly scopes: readonly string[];
  readonly silent: boolean;
  readonly isRepair: boolean;
}

export interface NodeAsk extends Capabilities {
  readonly nodeId: string;
  readonly displayName: string | undefined;
  readonly platform: string;
  readonly remoteIp: string | undefined;
}

/** Everything that the gateway knows of devices. Only the registry outlives the process. */
export class Devices {
  readonly registry: Registry;
  readonly setupCodes: SetupCodes;
  readonly deviceRequests: Requests<DeviceAsk>;
  readonly nodeRequests: Requests<NodeAsk>;
  /** For each watch that is polling, the means to end its poll. */
  readonly polls = new Map<string, () => void>();
  readonly #sessions: Sessions;

  constructor({ clock, log }: GatewayContext, state: StateDirectory, sessions: Sessions) {
    this.#sessions = sessions;
    this.registry = new Registry(state.file("devices.json"), log);
    this.setupCodes = new SetupCodes(clock);
    this.deviceRequests = new Requests(clock, (request) => this.announce("device.pair.requested", request));
    this.nodeRequests = new Requests(clock, (request) => this.announce("node.pair.requested", request));
  }

  announce(event: (typeof PAIRING_EVENTS)[number], payload: object): void {
    this.#sessions.broadcast(event, payload, PAIRING);
  }

  /** Voids a device's setup codes, drops its pending requests and closes its connections: in one role, or in all. */
  cutOff(deviceId: string, role?: Role): void {
    this.setupCodes.voidFor(deviceId);
    this.deviceRequests.dropWhere(
      (request) => request.deviceId === deviceId && (role ?? request.role) === request.role,
    );
    if (role !== "operator") this.nodeRequests.dropWhere((request) => request.nodeId === deviceId);
    this.disconnect(deviceId, role);
  }

  /** Closes a device's connections: those in one role, or all. */
  disconnect(deviceId: string, role?: Role): void {
    if (role !== "operator") this.polls.get(deviceId)?.();
    this.#sessions.closeWhere(
      ({ admission: { caller } }) => caller.deviceId === deviceId && (role ?? caller.role) === caller.role,
      CLOSES.deviceRemoved,
    );
  }
}

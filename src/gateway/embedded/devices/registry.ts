import * as z from "zod";
import type { Log } from "../../../common/log.ts";
import { messageOf } from "../../../common/text.ts";
import { Secret } from "../../../guard/secret.ts";
import { StoredFile } from "../../../storage/files.ts";
import { RpcError, unavailable } from "../../../wire/errors.ts";
import { firstMissing, type Role } from "../access.ts";
import { type Device, deviceSchema } from "./device.ts";

const FORMAT_VERSION = 1;

/** Gives the device's next state, or `undefined` to remove it. It may throw to change nothing. */
type Edit = (device: Device | undefined) => Device | undefined;

interface Queued {
  readonly deviceId: string;
  readonly edit: Edit;
  resolve(device: Device | undefined): void;
  reject(error: unknown): void;
}

/** The paired devices. A change takes effect only once it is on disk, so memory never promises what a crash would lose. */
export class Registry {
  readonly #file: StoredFile<{ devices: Device[] }>;
  readonly #log: Log;
  #devices: ReadonlyMap<string, Device>;
  #queue: Queued[] = [];
  #writing: Promise<void> | undefined;

  constructor(path: string, log: Log) {
    this.#file = new StoredFile(path, FORMAT_VERSION, z.object({ devices: z.array(deviceSchema) }));
    this.#log = log;
    this.#devices = new Map(this.#file.read()?.devices.map((device) => [device.deviceId, device]));
  }

  get(deviceId: string): Device | undefined {
    return this.#devices.get(deviceId);
  }

  all(): Device[] {
    return [...this.#devices.values()];
  }

  /** `undefined` if this is not the device's token. */
  compareToken(
    deviceId: string,
    role: Role,
    scopes: readonly string[],
    offered: string,
  ): "right" | "too narrow" | undefined {
    const grant = this.get(deviceId)?.grants[role];
    if (!grant?.token || !new Secret(grant.token).matches(offered)) return undefined;
    return firstMissing(grant.scopes, scopes) === undefined ? "right" : "too narrow";
  }

  change(deviceId: string, edit: Edit): Promise<Device | undefined> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ deviceId, edit, resolve, reject });
      this.#writing ??= this.#writeQueue();
    });
  }

  async settled(): Promise<void> {
    await this.#writing;
  }

  /** Changes that arrive during one write share the next. */
  async #writeQueue(): Promise<void> {
    do await this.#write(this.#queue.splice(0));
    while (this.#queue.length > 0);
    this.#writing = undefined;
  }

  async #write(batch: readonly Queued[]): Promise<void> {
    const draft = new Map(this.#devices);
    const made = new Map<Queued, Device | undefined>();
    for (const change of batch) {
      try {
        const device = change.edit(draft.get(change.deviceId));
        if (device) draft.set(change.deviceId, device);
        else draft.delete(change.deviceId);
        made.set(change, device);
      } catch (error) {
        change.reject(error);
      }
    }
    if (made.size === 0) return;
    try {
      await this.#file.write({ devices: [...draft.values()] });
    } catch (error) {
      this.#log("error", "paired devices not saved", { path: this.#file.path, error: messageOf(error) });
      const failure = new RpcError(unavailable("paired devices could not be saved; nothing was changed"));
      for (const change of made.keys()) change.reject(failure);
      return;
    }
    this.#devices = draft;
    for (const [change, device] of made) change.resolve(device);
  }
}

import type { Clock } from "../../common/clock.ts";
import type { Eventually } from "../../common/eventually.ts";
import { messageOf } from "../../common/text.ts";
import type { Settings } from "../../config/settings.ts";
import type { GatewayContext } from "./context.ts";

/** A half-written `.env` or secret file still reads as a whole one, so a change waits until the files stand still. */
const STILL_MS = 1000;
/** A load can fail for a cause that no file shows, such as a lack of file descriptors. */
const RETRY_MS = 2000;

export interface SettingsSource {
  /** Changes when any file changes that the last `load` read or looked for. */
  readonly stamp: string;
  /** Those of the files that are not as the last `load` found them. */
  readonly changedFiles: readonly string[];
  load(): Settings;
}

/** Follows the config's files, and reads them only when nobody is writing them. */
export class SettingsWatcher {
  /** The last settings that were read whole and valid. */
  latest: Settings;
  readonly #context: GatewayContext;
  readonly #clock: Clock;
  readonly #source: SettingsSource;
  readonly #waiting: ((settings: Settings) => void)[] = [];
  #stamp: string;
  #stillAt = Number.NEGATIVE_INFINITY;
  #readAt = Number.POSITIVE_INFINITY;
  #loggedError: string | undefined;

  constructor(context: GatewayContext, source: SettingsSource) {
    this.latest = context.settings;
    this.#context = context;
    this.#clock = context.clock;
    this.#source = source;
    this.#stamp = source.changedFiles.length === 0 ? source.stamp : "";
  }

  /** Call it several times a second. */
  poll(): void {
    const { stamp } = this.#source;
    if (stamp !== this.#stamp) return this.#noteChange(stamp);
    if (this.#clock.now() < this.#readAt) return;
    const settings = this.#tryLoad();
    // A file changed during the read, or the config now names a file that has not been watched for a second.
    if (this.#source.stamp !== stamp) this.#noteChange(this.#source.stamp);
    else this.#accept(settings);
  }

  /** Reads the files now, or once they stand still. `ownWrite` is one that the gateway has just replaced whole. */
  read(ownWrite?: string): Eventually<Settings> {
    if (this.#clock.now() < this.#stillAt || this.#source.changedFiles.some((file) => file !== ownWrite))
      return new Promise((resolve) => this.#waiting.push(resolve));
    this.#accept(this.#tryLoad());
    this.#stamp = this.#source.changedFiles.length === 0 ? this.#source.stamp : "";
    return this.latest;
  }

  #noteChange(stamp: string): void {
    this.#context.filesAreAhead = true;
    this.#stamp = stamp;
    this.#readAt = this.#stillAt = this.#clock.now() + STILL_MS;
    this.#loggedError = undefined;
  }

  #accept(settings: Settings | undefined): void {
    this.#readAt = settings ? Number.POSITIVE_INFINITY : this.#clock.now() + RETRY_MS;
    this.latest = settings ?? this.latest;
    this.#context.filesAreAhead = !settings;
    for (const resolve of this.#waiting.splice(0)) resolve(this.latest);
  }

  #tryLoad(): Settings | undefined {
    try {
      return this.#source.load();
    } catch (thrown) {
      const error = messageOf(thrown);
      if (error !== this.#loggedError)
        this.#context.log("error", "config not applied; the running settings stay in force", { error });
      this.#loggedError = error;
      return undefined;
    }
  }
}

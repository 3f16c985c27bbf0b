import { isDeepStrictEqual } from "node:util";
import { every } from "../../common/clock.ts";
import { andThen } from "../../common/eventually.ts";
import { messageOf } from "../../common/text.ts";
import type { Settings } from "../../config/settings.ts";
import { RESTART_COOLDOWN } from "../../guard/policy.ts";
import { Cooldown, type Scheduled } from "../../limits/cooldown.ts";
import { CLOSES } from "../../wire/frames.ts";
import type { Backend } from "./backend.ts";
import type { GatewayContext } from "./context.ts";
import type { Listener } from "./listener.ts";
import { type SettingsSource, SettingsWatcher } from "./settings-watcher.ts";

const CONFIG_POLL_MS = 250;
const RESTART_EXPECTED_MS = 1500;
const CLOSING_GRACE_MS = 1000;
const LONGEST_REASON = 200;

/** What a backend or an operator may ask of the running gateway. */
export interface Control {
  requestRestart(reason: string): Scheduled;
  /** Takes up the config, even if watching is off. `written` is a file that the gateway itself has just replaced. */
  reload(written?: string): void;
  /** The time until a restart that has been asked for. */
  readonly restartInMs: number | undefined;
}

interface Parts {
  readonly backend: Backend;
  readonly listener: Listener;
  /** Called whenever the address changes. */
  onListening(): void;
}

/** Starts, reloads, restarts and stops a gateway. Every restart, whatever asks for it, goes through one cooldown. */
export class Lifecycle implements Control {
  readonly #context: GatewayContext;
  readonly #watcher: SettingsWatcher;
  readonly #parts: Parts;
  readonly #restarts: Cooldown;
  /** The watcher's settings that were last acted on. Some of them may still wait for a restart. */
  #wanted: Settings;
  #reason = "";
  #stopped = false;
  #stopWatching: (() => void) | undefined;

  constructor(context: GatewayContext, source: SettingsSource, assemble: (control: Control) => Parts) {
    this.#context = context;
    this.#watcher = new SettingsWatcher(context, source);
    this.#wanted = context.settings;
    this.#restarts = new Cooldown({
      ...RESTART_COOLDOWN,
      clock: context.clock,
      run: (signal) => this.#cycle(signal),
      onError: (error) => {
        // A restart that fails leaves the gateway serving, with the settings and modules that it has.
        context.ready = !this.#stopped;
        this.#report("failed", messageOf(error));
      },
    });
    this.#parts = assemble(this);
  }

  get restartInMs(): number | undefined {
    return this.#restarts.pendingInMs;
  }

  async start(): Promise<void> {
    this.#logWarnings(this.#wanted, []);
    await this.#parts.backend.load();
    await this.#listen(this.#context.settings, this.#context.settings.port);
    this.#context.ready = true;
    this.#stopWatching = every(this.#context.clock, CONFIG_POLL_MS, () => {
      this.#watcher.poll();
      const { ready, settings } = this.#context;
      if (ready && settings.liveReload && this.#watcher.latest !== this.#wanted) this.#takeUp(this.#watcher.latest);
    });
  }

  async stop(): Promise<void> {
    const { backend, listener } = this.#parts;
    this.#stopped = true;
    this.#context.ready = false;
    this.#stopWatching?.();
    this.#restarts.cancel();
    listener.stopListening();
    backend.disconnect(CLOSES.restart, { reason: "gateway stopping" });
    await listener.drain(CLOSING_GRACE_MS);
    await backend.close();
  }

  requestRestart(reason: string): Scheduled {
    if (this.#stopped) return { coalesced: true, delayMs: 0 };
    const scheduled = this.#restarts.request();
    if (!scheduled.coalesced) this.#reason = reason.slice(0, LONGEST_REASON);
    this.#report(scheduled.coalesced ? "coalesced" : "scheduled", reason.slice(0, LONGEST_REASON), scheduled.delayMs);
    return scheduled;
  }

  reload(written?: string): void {
    void andThen(this.#watcher.read(written), (wanted) => this.#takeUp(wanted));
  }

  #takeUp(wanted: Settings): void {
    const running = this.#context.settings;
    this.#wanted = wanted;
    if (isDeepStrictEqual(wanted, running)) return;
    this.#logWarnings(wanted, running.warnings);
    const keepsMode = wanted.auth.mode === running.auth.mode;
    // A new address and a new auth mode both wait for the restart. Otherwise the mode `none` could be served on the
    // old, public address.
    const next = { ...wanted, port: running.port, hosts: running.hosts, auth: keepsMode ? wanted.auth : running.auth };
    this.#context.apply(next);
    if (next.auth.secret !== running.auth.secret || !isDeepStrictEqual(next.trust, running.trust))
      this.#context.generation++;
    this.#parts.backend.applySettings(running, next);
    this.#context.log("info", "config reloaded");
    if (!keepsMode || !sameAddress(wanted, running)) this.requestRestart("config change");
  }

  async #cycle(signal: AbortSignal): Promise<void> {
    const context = this.#context;
    const reason = this.#reason;
    const wanted = await this.#watcher.read();
    if (signal.aborted || this.#stopped) return;
    this.#wanted = wanted;
    this.#report("started", reason);
    context.ready = false;
    context.generation++;
    this.#parts.backend.disconnect(CLOSES.restart, {
      reason: "gateway restarting",
      restartExpectedMs: RESTART_EXPECTED_MS,
    });

    const running = context.settings;
    const runningPort = context.port;
    if (sameAddress(wanted, running)) context.apply(wanted);
    else {
      await this.#listen(wanted, wanted.port).catch(async (error) => {
        await this.#listen(running, runningPort);
        throw error;
      });
    }
    await this.#parts.backend.load(signal);
    if (signal.aborted || this.#stopped) return;
    context.ready = true;
    this.#report("finished", reason);
  }

  async #listen(settings: Settings, port: number): Promise<void> {
    const { listener, onListening } = this.#parts;
    this.#context.port = await listener.listen(settings.hosts, port);
    if (this.#stopped) return listener.stopListening();
    this.#context.apply(settings);
    onListening();
  }

  #logWarnings({ warnings }: Settings, logged: readonly string[]): void {
    for (const warning of warnings) if (!logged.includes(warning)) this.#context.log("warn", warning);
  }

  #report(phase: "scheduled" | "coalesced" | "started" | "finished" | "failed", reason: string, delayMs = 0): void {
    this.#context.guard.reporter.emit({ type: "restart", phase, reason, delayMs });
  }
}

function sameAddress(a: Settings, b: Settings): boolean {
  return a.port === b.port && isDeepStrictEqual(a.hosts, b.hosts);
}

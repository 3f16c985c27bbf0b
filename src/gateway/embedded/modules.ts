import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Log } from "../../common/log.ts";
import { messageOf } from "../../common/text.ts";
import { WRITE_METHODS } from "../../guard/write-methods.ts";
import { RpcError } from "../../wire/errors.ts";
import { ADMIN, READ } from "./access.ts";
import type { GatewayModule, Host, Receiver } from "./host.ts";
import type { Method, MethodTable } from "./methods.ts";
import type { Sessions } from "./sessions.ts";

/** Everything that the gateway serves after one load of its modules. */
export interface Served {
  readonly methods: Map<string, Method>;
  readonly receivers: Map<string, Receiver>;
  readonly events: Set<string>;
  readonly cleanups: (() => unknown)[];
}

interface Imported {
  readonly name: string;
  readonly setUp: GatewayModule;
}

let imports = 0;

/** Loads a host's modules. A load that fails or hangs leaves the one before it in service. */
export class Modules {
  served: Served;
  readonly #sources: readonly (string | GatewayModule)[];
  readonly #builtIn: MethodTable;
  readonly #sessions: Sessions;
  readonly #log: Log;

  constructor(sources: readonly (string | GatewayModule)[], builtIn: MethodTable, sessions: Sessions, log: Log) {
    this.#sources = sources.map((source) => (typeof source === "string" ? resolve(source) : source));
    this.#builtIn = builtIn;
    this.#sessions = sessions;
    this.#log = log;
    this.served = this.#nothingYet();
  }

  async load(signal?: AbortSignal): Promise<void> {
    const next = this.#nothingYet();
    try {
      for (const { name, setUp } of await Promise.all(this.#sources.map(importModule))) {
        const cleanup = await inModule(name, () => setUp(this.#hostFor(next)));
        if (typeof cleanup === "function") next.cleanups.push(cleanup);
      }
      signal?.throwIfAborted();
    } catch (error) {
      await this.unload(next);
      throw error;
    }
    const previous = this.served;
    this.served = next;
    void this.unload(previous);
  }

  async unload(served = this.served): Promise<void> {
    for (const cleanup of served.cleanups.splice(0).reverse()) {
      await inModule("cleanup", cleanup).catch((error) =>
        this.#log("error", "module failed", { error: messageOf(error) }),
      );
    }
  }

  #nothingYet(): Served {
    return { methods: new Map(Object.entries(this.#builtIn)), receivers: new Map(), events: new Set(), cleanups: [] };
  }

  #hostFor({ methods, receivers, events }: Served): Host {
    return {
      method(name, options, handle) {
        if (typeof handle !== "function") throw new TypeError(`method ${name} needs options, then a function`);
        if (methods.has(name) || name === "connect") throw new Error(`the method ${name} is already served`);
        methods.set(name, { scope: options.scope || (WRITE_METHODS.get(name) ?? ADMIN), write: options.write, handle });
      },
      webhook(name, receive) {
        if (typeof receive !== "function") throw new TypeError(`webhook ${name} needs a function`);
        if (receivers.has(name)) throw new Error(`the webhook ${name} already has a receiver`);
        receivers.set(name, receive);
      },
      event: (name, options) => {
        events.add(name);
        return (payload) => this.#sessions.broadcast(name, payload, options?.scope || READ);
      },
      error: (message, code = "INVALID_REQUEST") => new RpcError({ code, message }),
    };
  }
}

async function importModule(source: string | GatewayModule): Promise<Imported> {
  if (typeof source !== "string") return { name: source.name || "given in code", setUp: source };
  if (!existsSync(source)) throw new Error(`module ${source}: no such file`);
  // Node keeps a module for good under its URL, so each load needs a new one.
  const { default: setUp } = await inModule(source, () => import(`${pathToFileURL(source)}?load=${++imports}`));
  if (typeof setUp !== "function") throw new Error(`module ${source}: its default export must be a function`);
  return { name: source, setUp };
}

async function inModule<T>(name: string, task: () => T): Promise<Awaited<T>> {
  try {
    return await task();
  } catch (error) {
    throw new Error(`module ${name}: ${messageOf(error)}`, { cause: error });
  }
}

import { once } from "node:events";
import { createServer, type Server, type ServerResponse } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { MAX_HEADERS } from "../../identity/attribution.ts";
import { INPUT_LIMITS } from "./input-limits.ts";
import type { Router } from "./router.ts";
import { KEEP_ALIVE_MS } from "./unauthenticated-sockets.ts";

/** What `Keep-Alive` promises to everyone. It must be under the 15 s for which a stranger's socket is kept. */
const PROMISED_IDLE_MS = 10_000;
const BACKLOG = 4096;

/** The listening sockets, and every connection that they have accepted. */
export class Listener {
  readonly #router: Router;
  /** Every open socket, with the number of its pipelined requests that wait for an earlier answer. */
  readonly #sockets = new Map<Socket, number>();
  #queuedInAll = 0;
  #servers: Server[] = [];
  #onEmpty: (() => void) | undefined;

  constructor(router: Router) {
    this.#router = router;
  }

  /** Listens on these addresses instead of any before, and returns the port. If it throws, it listens on none. */
  async listen(hosts: readonly string[], wantedPort: number): Promise<number> {
    this.stopListening();
    let port = wantedPort;
    for (const host of hosts) {
      port = await this.#listenOn(host, port).catch(({ code, message }: NodeJS.ErrnoException) => {
        this.stopListening();
        const why = code === "EADDRINUSE" ? "the port is in use; choose another with --port" : message;
        throw new Error(`cannot listen on ${host}:${port}: ${why}`);
      });
    }
    // `localhost` often means ::1, but not every machine has it.
    if (hosts.includes("127.0.0.1") && !hosts.includes("::1")) await this.#listenOn("::1", port).catch(() => {});
    return port;
  }

  stopListening(): void {
    for (const server of this.#servers.splice(0)) server.close();
  }

  /** Waits up to `graceMs` for the connections to close by themselves, then destroys the rest. */
  async drain(graceMs: number): Promise<void> {
    if (this.#sockets.size > 0) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, graceMs);
        this.#onEmpty = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
    for (const socket of this.#sockets.keys()) socket.destroy();
  }

  async #listenOn(host: string, port: number): Promise<number> {
    const server = this.#createServer();
    this.#servers.push(server);
    await once(server.listen({ host, port, backlog: BACKLOG }), "listening");
    return (server.on("error", this.#router.onError).address() as AddressInfo).port;
  }

  #createServer(): Server {
    const router = this.#router;
    const server = createServer({ keepAliveTimeout: PROMISED_IDLE_MS }, (req, res) => {
      if (res.socket || this.#mayQueue(req.socket, res)) router.onRequest(req, res);
      else req.socket.destroy();
    });
    server.maxHeadersCount = MAX_HEADERS;
    // Node would close an idle socket at the time that `Keep-Alive` promised. With this listener it stays open for longer.
    const restMs = KEEP_ALIVE_MS - PROMISED_IDLE_MS;
    server.on("timeout", (socket: Socket) =>
      socket.timeout === restMs ? socket.destroy() : socket.setTimeout(restMs),
    );
    return server.on("upgrade", router.onUpgrade).on("connection", (socket) => {
      this.#sockets.set(socket, 0);
      socket.on("close", () => {
        this.#queuedInAll -= this.#sockets.get(socket) ?? 0;
        this.#sockets.delete(socket);
        router.onClose(socket);
        if (this.#sockets.size === 0) this.#onEmpty?.();
      });
      router.onConnection(socket);
    });
  }

  /**
   * Counts a pipelined request, or returns false if too many wait. Node itself would keep any number of them in memory.
   */
  #mayQueue(socket: Socket, res: ServerResponse): boolean {
    const { queuedRequests, queuedRequestsInAll } = INPUT_LIMITS;
    if ((this.#sockets.get(socket) ?? 0) >= queuedRequests || this.#queuedInAll >= queuedRequestsInAll) return false;
    this.#countQueued(socket, 1);
    res.once("socket", () => this.#countQueued(socket, -1));
    return true;
  }

  #countQueued(socket: Socket, change: number): void {
    const queued = this.#sockets.get(socket);
    if (queued === undefined) return;
    this.#sockets.set(socket, queued + change);
    this.#queuedInAll += change;
  }
}

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import type { Edge } from "./edge.ts";

/** Longer than the 60 s for which nginx keeps an idle upstream connection, so that it is never us who closes one. */
const KEEP_ALIVE_MS = 65_000;
const BACKLOG = 4096;

/** The listening sockets, and every connection that they have accepted. */
export class Listener {
  readonly #edge: Edge;
  readonly #sockets = new Set<Socket>();
  #servers: Server[] = [];
  #onEmpty: (() => void) | undefined;

  constructor(edge: Edge) {
    this.#edge = edge;
  }

  /** Listens on these addresses instead of any before, and returns the port. If it throws, it listens on none. */
  async listen(hosts: readonly string[], wantedPort: number): Promise<number> {
    this.stopListening();
    let port = wantedPort;
    for (const host of hosts) {
      const server = this.#createServer();
      this.#servers.push(server);
      try {
        await once(server.listen({ host, port, backlog: BACKLOG }), "listening");
      } catch (error) {
        this.stopListening();
        const { code, message } = error as NodeJS.ErrnoException;
        throw new Error(
          `cannot listen on ${host}:${port}: ${code === "EADDRINUSE" ? "the port is in use; choose another with --port" : message}`,
        );
      }
      server.on("error", this.#edge.onError);
      port = (server.address() as AddressInfo).port;
    }
    return port;
  }

  stopListening(): void {
    for (const server of this.#servers.splice(0)) server.close();
  }

  /** Gives connections a moment to take their goodbyes, then ends them. */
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
    for (const socket of this.#sockets) socket.destroy();
  }

  #createServer(): Server {
    const edge = this.#edge;
    const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, edge.onRequest).on("upgrade", edge.onUpgrade);
    // Node would drop headers past a count without a word, and the one dropped could be the proxy's. Size still bounds them.
    server.maxHeadersCount = 0;
    return server.on("connection", (socket) => {
      this.#sockets.add(socket);
      socket.on("close", () => {
        this.#sockets.delete(socket);
        edge.onClose(socket);
        if (this.#sockets.size === 0) this.#onEmpty?.();
      });
      edge.onConnection(socket);
    });
  }
}

import { randomUUID } from "node:crypto";
import { originProblem } from "../../identity/origin.ts";
import { DepartureOnClose } from "../../limits/departure.ts";
import { type ConnectParams, relayedConnectSchema } from "../../wire/connect.ts";
import { type Challenge, proofError } from "../../wire/device-proof.ts";
import { STARTING } from "../../wire/errors.ts";
import { challengeFrame, type RequestFrame } from "../../wire/frames.ts";
import type { Handshake } from "../edge/handshake.ts";
import { isBrowserExtension } from "../edge/refused-page.ts";
import type { Visit } from "../edge/request.ts";
import { invalidConnect, refuseOrigin } from "../edge/screen-connect.ts";
import { type Clearance, lockOnConnect, vetConnect } from "./connect-policy.ts";
import type { Shield } from "./context.ts";
import { forwardConnect } from "./forward-connect.ts";
import { passClose } from "./frame-relay.ts";
import type { Link } from "./upstream-socket.ts";
import type { Links, Loan } from "./upstream-sockets.ts";

/** One client's socket, from the challenge until its frames flow to the upstream. */
export class ShieldedConnection {
  readonly #shield: Shield;
  readonly #links: Links;
  readonly #visit: Visit;
  readonly #handshake: Handshake;
  /** The upstream socket that is this client's own. */
  #loan: Loan | undefined;
  /** A held socket whose challenge this client was shown, but may not get. */
  #offered: Link | undefined;
  #challenge: Challenge = { nonce: randomUUID(), ts: Date.now() };
  #upstreamFailed = false;
  #showedCredential = false;

  constructor(shield: Shield, links: Links, visit: Visit, handshake: Handshake) {
    this.#shield = shield;
    this.#links = links;
    this.#visit = visit;
    this.#handshake = handshake;
    const greeted = this.#greet();
    handshake.onConnect = (frame, data) =>
      greeted ? greeted.then(() => this.#connect(frame, data)) : this.#connect(frame, data);
    handshake.ws.once("close", (code, reason) => this.#dropLoan(code, reason));
  }

  #greet(): Promise<void> | undefined {
    const { client, req } = this.#visit;
    const { origin, host } = req.headers;
    // A refused page would use up its visitor's share of upstream sockets.
    const isRefused =
      origin !== undefined &&
      !isBrowserExtension(origin) &&
      originProblem(origin, host, client.loopback, this.#shield.site.settings.origins) !== undefined;
    if (!isRefused && this.#links.mayOpenEagerly(client)) return this.#greetFromUpstream();
    this.#offered = this.#links.offerTo(this.#visit);
    this.#sendChallenge(this.#offered);
    return undefined;
  }

  async #greetFromUpstream(): Promise<void> {
    const { upstream } = this.#shield;
    this.#loan =
      upstream.isReachable || (await upstream.checkReachable()) ? await this.#links.open(this.#visit) : undefined;
    this.#upstreamFailed = !this.#loan;
    if (this.#handshake.isOpen) this.#sendChallenge(this.#loan);
    else this.#dropLoan();
  }

  #sendChallenge(link: Link | undefined): void {
    this.#challenge = link?.challenge ?? this.#challenge;
    this.#handshake.ws.send(link?.challengeFrame ?? challengeFrame(this.#challenge.nonce, this.#challenge.ts));
  }

  #dropLoan(code = 1006, reason: Buffer = Buffer.alloc(0)): void {
    if (!this.#loan) return;
    if (!this.#showedCredential) this.#links.noteWaste(this.#visit.client);
    passClose(this.#loan.ws, code, reason);
    this.#loan = undefined;
  }

  #connect(frame: RequestFrame, data: Buffer): unknown {
    const handshake = this.#handshake;
    const parsed = relayedConnectSchema.safeParse(frame.params);
    if (!parsed.success) return handshake.refuse(invalidConnect(parsed.error, frame.params));
    const refusal =
      (isBrowserExtension(handshake.headers.origin)
        ? undefined
        : refuseOrigin(this.#shield.site, handshake, parsed.data)) ??
      lockOnConnect(this.#shield, parsed.data, handshake.client);
    if (refusal instanceof Promise) return refusal.then((error) => handshake.refuse(error));
    return refusal ? handshake.refuse(refusal) : this.#vet(frame, data, parsed.data);
  }

  async #vet(frame: RequestFrame, data: Buffer, params: ConnectParams): Promise<void> {
    const handshake = this.#handshake;
    const { upstream } = this.#shield;
    const lostLoan = this.#loan && this.#loan.ws.readyState !== this.#loan.ws.OPEN;
    // During an outage nothing is compared, so nothing is counted and nothing is given away.
    if (
      this.#upstreamFailed ||
      lostLoan ||
      (!this.#loan && !upstream.isReachable && !(await upstream.checkReachable()))
    ) {
      this.#showedCredential = true;
      return handshake.refuse(STARTING);
    }
    const departure = new DepartureOnClose(this.#visit.req.socket);
    const clearance =
      proofError(params, this.#challenge) ?? (await vetConnect(this.#shield, params, handshake.client, departure));
    if ("code" in clearance) return handshake.refuse(clearance);
    await this.#forward(frame, data, params, clearance).finally(() => clearance.settle(undefined));
  }

  async #forward(frame: RequestFrame, data: Buffer, params: ConnectParams, clearance: Clearance): Promise<void> {
    const handshake = this.#handshake;
    this.#showedCredential = clearance.standing === "trusted";
    this.#loan ??= await this.#lateLoan(params, clearance.standing);
    if (this.#loan?.ws.readyState === handshake.ws.OPEN && handshake.isOpen) {
      // Out of our hands meanwhile, so that a client cannot escape the verdict by hanging up.
      const loan = this.#loan;
      this.#loan = undefined;
      const connect = { id: frame.id, frame: clearance.withoutPassword ? withoutPassword(frame) : data };
      const accepted = await forwardConnect(this.#shield, handshake, loan, connect, clearance);
      this.#showedCredential ||= accepted;
      this.#loan = loan;
      if (handshake.ws.readyState === handshake.ws.CLOSED) this.#dropLoan();
      return;
    }
    this.#dropLoan();
    handshake.refuse(STARTING);
  }

  /** A socket for a client that got a challenge other than its own socket's. */
  async #lateLoan({ device }: ConnectParams, standing: Clearance["standing"]): Promise<Loan | undefined> {
    const [links, visit, trusted] = [this.#links, this.#visit, standing === "trusted"];
    const claimed =
      device && this.#offered && standing !== "empty"
        ? links.claim(visit, this.#offered, device.id, trusted)
        : undefined;
    if (claimed || standing === "empty" || !(trusted || links.mayOpenOnRequest(visit.client))) return claimed;
    if (!device) return links.open(visit);
    await links.holdFor(visit, device.id);
    return undefined;
  }
}

function withoutPassword(frame: RequestFrame): string {
  const params = frame.params as ConnectParams;
  return JSON.stringify({ ...frame, params: { ...params, auth: { ...params.auth, password: undefined } } });
}

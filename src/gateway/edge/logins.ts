import { andThen } from "../../common/eventually.ts";
import { guesserOf } from "../../guard/account.ts";
import type { Attempt } from "../../guard/attempt.ts";
import type { Guard } from "../../guard/guard.ts";
import { DAY_MS } from "../../guard/policy.ts";
import { formatAddress } from "../../identity/address.ts";
import { type Client, clientAt, isLocalProgram } from "../../identity/client.ts";
import { textKey } from "../../limits/key.ts";
import { type KnownAs, KnownClients } from "../../limits/known-clients.ts";

const HOUR_MS = 3_600_000;
const MAX_DEVICES = 10_000;
const DEVICES = textKey("all");

type Login = Pick<Attempt, "client" | "route" | "app" | "device">;

/** Remembers where the secret has been used and which devices have got in, and tells of each that is new. */
export class Logins {
  readonly devices: KnownClients;
  /** Set by whatever keeps the lists on disk. */
  onRemember: (knownAs: KnownAs) => void = () => {};
  readonly #guard: Guard;

  constructor(guard: Guard) {
    const caps = { maxKeys: 1, maxPerList: MAX_DEVICES, maxPerGroup: MAX_DEVICES };
    this.#guard = guard;
    this.devices = guard.memory.register(new KnownClients({ name: "devices:known", lifeMs: 366 * DAY_MS, ...caps }));
    guard.onSecretAccepted = (attempt) => this.noteSecret(attempt);
  }

  noteSecret(login: Login): void {
    const { client } = login;
    const scope = this.#guard.scope("shared-secret");
    if (isLocalProgram(client) && scope.isExempt(client)) return;
    // Strict mode must not spare a proxy's other clients.
    const spared = client.mayBeProxy ? [] : client.loopback ? [client] : [client, clientAt(client.address, false)];
    for (const each of spared) this.spare(each);
    const usedFrom = this.#usedFrom(client);
    if (usedFrom) this.#note(usedFrom, "secret", login);
  }

  hasUsedSecret(client: Client): boolean {
    const usedFrom = this.#usedFrom(client);
    return usedFrom !== undefined && this.#guard.memory.knows(usedFrom);
  }

  /** Lets a client past strict mode's lock on everyone. Returns whether that is a change. */
  spare(client: Client): boolean {
    const knownAs = this.#guard.scope("shared-secret").knownAs(client);
    const isNew = knownAs !== undefined && !this.#guard.memory.knows(knownAs);
    if (knownAs && this.#isDue(knownAs)) void this.#remember(knownAs);
    return isNew;
  }

  get deviceIds(): string[] {
    return this.devices.membersOf(DEVICES);
  }

  noteDevice(login: Login): void {
    if (login.device === undefined) return;
    this.#note({ known: this.devices, list: DEVICES, group: "", member: login.device }, "device", login);
  }

  /** Apart from who is spared, because an operator can spare an address that the secret has never been used from. */
  #usedFrom(client: Client): KnownAs | undefined {
    const knownAs = this.#guard.scope("shared-secret").knownAs(client);
    return knownAs && { ...knownAs, member: `used ${client.mayBeProxy ? "through" : "from"} ${guesserOf(client)}` };
  }

  #remember(knownAs: KnownAs) {
    this.onRemember(knownAs);
    return this.#guard.store.remember(knownAs);
  }

  #note(knownAs: KnownAs, by: "secret" | "device", { client, route, app, device }: Login): void {
    if (!this.#isDue(knownAs)) return;
    andThen(this.#remember(knownAs), (isNew) => {
      const address = formatAddress(client.address);
      // This machine is no new address.
      const isNews = isNew && !(by === "secret" && client.loopback);
      const throughProxy = client.mayBeProxy || undefined;
      this.#guard.reporter.emit({ type: "login", by, isNew: isNews, address, throughProxy, route, app, device });
    });
  }

  /** A client that logs in with every request is noted once an hour. */
  #isDue(knownAs: KnownAs): boolean {
    const { known } = knownAs;
    return known.lifeLeftMs(knownAs, this.#guard.clock.now()) <= known.rule.lifeMs - HOUR_MS;
  }
}

import { andThen, type Eventually } from "../../common/eventually.ts";
import { guesserOf } from "../../guard/account.ts";
import type { Attempt } from "../../guard/attempt.ts";
import type { GuardEvent } from "../../guard/events.ts";
import type { Guard } from "../../guard/guard.ts";
import { DAY_MS, KNOWN_MS, MAX_KEYS } from "../../guard/policy.ts";
import { SPARED } from "../../guard/scope.ts";
import { formatAddress, isIPv4, parseAddress } from "../../identity/address.ts";
import { type Client, clientAt, isLocalProgram } from "../../identity/client.ts";
import type { Range } from "../../identity/range.ts";
import { type Key, textKey } from "../../limits/key.ts";
import { type KnownAs, KnownClients } from "../../limits/known-clients.ts";

const HOUR_MS = 3_600_000;
const MAX_DEVICES = 10_000;
const LONGEST_PATH = 80;
const ALL = textKey("all");
const BY = { secret: textKey("secret"), device: textKey("device"), hook: textKey("hook") };

type Login = Pick<Attempt, "client" | "route" | "app" | "device"> & { readonly path?: string };
type LoginEvent = Extract<GuardEvent, { type: "login" }>;

/** Remembers where each credential has been used, and tells of every use from a new place. */
export class Logins {
  /** The sets that are kept on disk. */
  readonly known: {
    /** The addresses that strict mode's lock on everyone lets past, whichever secret they used. */
    readonly spared: KnownClients;
    /** For each secret, the addresses and devices that have used it. So a new secret knows none. */
    readonly secret: KnownClients;
    /** The devices that have got in. */
    readonly devices: KnownClients;
    /** The addresses of each device, and those of webhook senders. */
    readonly places: KnownClients;
    /** The logins that have had their event in this hour. */
    readonly told: KnownClients;
  };
  readonly #guard: Guard;
  /** Where any gateway of the fleet has seen the secret. Redis must not learn which, so a new one empties this. */
  readonly #fleet: KnownClients;
  #fleetIsUpToDate: Eventually<boolean> = true;

  constructor(guard: Guard) {
    const set = (name: string, lifeMs: number, most = MAX_KEYS) =>
      guard.memory.register(
        new KnownClients({ name: `${name}:known`, lifeMs, maxKeys: 8, maxPerList: most, maxPerGroup: most }),
      );
    this.#guard = guard;
    this.#fleet = set("fleet", KNOWN_MS);
    this.known = {
      spared: guard.scope("shared-secret").known,
      secret: set("secret", KNOWN_MS, MAX_KEYS + MAX_DEVICES),
      devices: set("devices", 366 * DAY_MS, MAX_DEVICES),
      places: set("places", KNOWN_MS),
      told: set("told", HOUR_MS),
    };
    guard.onSecretAccepted = ({ client }) => this.spareSender(client);
  }

  get deviceIds(): string[] {
    return this.known.devices.membersOf(ALL, this.#guard.clock.now());
  }

  /** Where the secret or a paired device has been used from. */
  get knownNetworks(): Range[] {
    const now = this.#guard.clock.now();
    const members = [...this.known.spared.membersOf(SPARED, now), ...this.known.places.membersOf(BY.device, now)];
    const addresses = members.flatMap((member) => parseAddress(member.slice(member.lastIndexOf(" ") + 1)) ?? []);
    return addresses.map((base) => ({ base, bits: isIPv4(base) ? 128 : 64 }));
  }

  serve(secret: string): void {
    if (this.#guard.settings.secrets?.serve(secret)) this.#emptyFleetList();
  }

  /**
   * Lets a client that has shown the right secret past the lock on everyone. It can tell that it is spared, so call this
   * only where a wrong secret would have been counted.
   */
  spareSender(client: Client): void {
    // A proxy's other clients must not be spared.
    if (client.mayBeProxy || this.#isExemptProgram(client)) return;
    this.spare(client);
    if (!client.loopback && client.name !== undefined) this.spare(clientAt(client.address, false));
  }

  /** Returns whether that is a change. */
  spare(client: Client): boolean {
    const knownAs = this.#guard.scope("shared-secret").knownAs(client);
    const isNew = knownAs !== undefined && !this.#knows(knownAs);
    if (knownAs && this.#isDue(knownAs)) void this.#guard.store.remember(knownAs);
    return isNew;
  }

  /** Whether `spareSender` has nothing to do for now. */
  isSpared(client: Client): boolean {
    const knownAs = this.#guard.scope("shared-secret").knownAs(client);
    return !knownAs || client.mayBeProxy || this.#isExemptProgram(client) || !this.#isDue(knownAs);
  }

  hasUsedSecret(client: Client): boolean {
    const { secrets } = this.#guard.settings;
    if (secrets?.current === undefined) return false;
    return this.#knows(memberOf(this.known.secret, secrets.tagOf(secrets.current), usedFrom(client)));
  }

  hasDevice(id: string | undefined): boolean {
    return id !== undefined && this.#knows(memberOf(this.known.devices, ALL, id));
  }

  forgetDevice(id: string): void {
    this.known.devices.delete(memberOf(this.known.devices, ALL, id));
  }

  /** Records a use of the right secret. It changes nothing that the client could notice. */
  noteSecret(login: Login, secret: string): void {
    const { client, device } = login;
    const { secrets } = this.#guard.settings;
    if (!secrets || (this.#isExemptProgram(client) && device === undefined)) return;
    const tag = secrets.tagOf(secret);
    const byDevice = device === undefined ? undefined : memberOf(this.known.secret, tag, `used by ${device}`);
    if (this.#isExemptProgram(client)) return this.#refresh(byDevice);
    const place = memberOf(this.known.secret, tag, usedFrom(client));
    if (this.#wasTold("secret", place, login)) return;
    andThen(secret !== secrets.current || this.#isNewToFleet(client), (isNewToFleet) => {
      // A paired device that has only changed its address is no theft, and this machine is no new address.
      const isOwners = client.loopback || (this.hasDevice(device) && byDevice !== undefined && this.#knows(byDevice));
      this.#tell("secret", place, login, isNewToFleet && !isOwners && !this.#knows(place));
      this.#refresh(byDevice);
    });
  }

  noteDevice(login: Login): void {
    const { client, device } = login;
    if (device === undefined) return;
    const place = memberOf(this.known.places, BY.device, `${device} from ${guesserOf(client)}`);
    if (this.#wasTold("device", place, login) && this.hasDevice(device)) return;
    const knownAs = memberOf(this.known.devices, ALL, device);
    andThen(this.#guard.store.remember(knownAs), (isNew) => this.#tell("device", place, login, isNew));
  }

  /** A device's token on an HTTP route, which does not say whose it is. */
  noteDeviceToken(login: Login, digest: string): void {
    this.#tell(
      "device",
      memberOf(this.known.places, BY.device, `${digest} from ${guesserOf(login.client)}`),
      login,
      false,
    );
  }

  noteHook(client: Client, path: string): void {
    if (client.loopback) return;
    const login = { client, route: "hooks", path: path.slice(0, LONGEST_PATH) };
    this.#tell("hook", memberOf(this.known.places, BY.hook, guesserOf(client)), login, false);
  }

  /** The event comes first: its alert is saved before the place is, so a kill between the two loses nothing. */
  #tell(by: LoginEvent["by"], place: KnownAs, login: Login, isNew: boolean): void {
    if (!isNew && this.#wasTold(by, place, login)) return;
    const { client, route, path, app, device } = login;
    const newAddress = (!client.loopback && !this.#knows(place)) || undefined;
    const from = { address: formatAddress(client.address), newAddress, throughProxy: client.mayBeProxy || undefined };
    this.#guard.reporter.emit({ type: "login", by, isNew, ...from, route, path, app, device });
    this.#refresh(place);
    this.#guard.memory.remember(this.#toldAs(by, place, login));
  }

  /** A client that logs in with every request has one event an hour for each route. */
  #wasTold(by: LoginEvent["by"], place: KnownAs, login: Login): boolean {
    return this.#knows(this.#toldAs(by, place, login)) && this.#knows(place);
  }

  #toldAs(by: LoginEvent["by"], { member }: KnownAs, { route, path = "", device = "" }: Login): KnownAs {
    return memberOf(this.known.told, BY[by], `${member} ${device} ${route} ${path}`);
  }

  #isNewToFleet(client: Client): Eventually<boolean> {
    return andThen(this.#fleetIsUpToDate, (isUpToDate) => {
      if (isUpToDate) return this.#guard.store.remember(memberOf(this.#fleet, ALL, usedFrom(client)));
      this.#emptyFleetList();
      return true;
    });
  }

  #emptyFleetList(): void {
    this.#fleetIsUpToDate = andThen(
      this.#guard.store.inspection.clear(this.#fleet, ALL),
      ({ everywhere }) => everywhere,
    );
  }

  #isExemptProgram(client: Client): boolean {
    return isLocalProgram(client) && this.#guard.scope("shared-secret").isExempt(client);
  }

  #knows(knownAs: KnownAs): boolean {
    return this.#guard.memory.knows(knownAs);
  }

  #refresh(knownAs: KnownAs | undefined): void {
    if (knownAs && this.#isDue(knownAs)) this.#guard.memory.remember(knownAs);
  }

  /** Each renewal is a write to the disk, so there is one an hour at most. */
  #isDue(knownAs: KnownAs): boolean {
    const { known } = knownAs;
    return known.lifeLeftMs(knownAs, this.#guard.clock.now()) <= known.rule.lifeMs - HOUR_MS;
  }
}

function memberOf(known: KnownClients, list: Key, member: string): KnownAs {
  return { known, list, group: "", member };
}

function usedFrom(client: Client): string {
  return `used ${client.mayBeProxy ? "through" : "from"} ${guesserOf(client)}`;
}

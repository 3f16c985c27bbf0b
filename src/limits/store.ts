import type { Eventually } from "../common/eventually.ts";
import type { Budget } from "./budget.ts";
import type { Allowed, BudgetDecision, Refused } from "./decision.ts";
import type { Departure } from "./departure.ts";
import type { Key } from "./key.ts";
import type { Listing, Page, Standing } from "./listing.ts";
import type { Lockout, Pick } from "./lockout.ts";

/** One rule that an attempt answers to, and under which key. The first claim of an attempt is the client's own. */
export interface Claim<Rule extends Lockout = Lockout> {
  readonly lockout: Rule;
  readonly key: Key;
  /** What a failure would be about: an account, a member of a group, a guess. */
  readonly subject: Key | undefined;
  /** A claim that is not binding is counted, but never refuses or delays anyone. */
  readonly binding: boolean;
}

export interface Locked<C extends Claim = Claim> extends Refused<"locked"> {
  /** The claim whose lock stands longest. */
  readonly claim: C;
}

/** `free` gives a slot back with nothing counted and nothing cleared. */
export type Verdict = "right" | "wrong" | "free";

/** The right to compare one credential. No more are out at once than failures are left. */
export interface Slot<C extends Claim = Claim> {
  readonly allowed: true;
  /** Call it once. Returns the claims whose locks this started. */
  leave(verdict: Verdict): Eventually<readonly C[]>;
}

export type Entry<C extends Claim = Claim> = Slot<C> | Locked<C> | Refused<"busy">;

/** Where the counts live: in this process, or shared with others. */
export interface Store {
  check<C extends Claim>(claims: readonly C[]): Eventually<Allowed | Locked<C>>;
  /** Counts a failure unless a lock stands, and returns the claims whose locks it started. */
  fail<C extends Claim>(claims: readonly C[]): Eventually<readonly C[]>;
  /** Takes a slot, waiting for one if all are out. A client that leaves meanwhile gives up its place. */
  enter<C extends Claim>(claims: readonly C[], departure?: Departure): Eventually<Entry<C>>;
  spend(budget: Budget, key: Key): Eventually<BudgetDecision>;

  standing(lockout: Lockout, key: Key): Eventually<Standing>;
  listLocks(lockout: Lockout, page: Page): Eventually<Listing>;
  listNearLocks(lockout: Lockout, page: Page): Eventually<Listing>;
  listBuckets(budget: Budget, page: Page, test?: (key: Key) => boolean): Eventually<Listing>;
  /** Lifts locks and clears counts, and returns the keys that were locked. */
  unlock(lockout: Lockout, pick: Pick): Eventually<readonly Key[]>;
  /** Empties buckets, and returns the keys that had spent everything. */
  refill(budget: Budget, pick: Pick): Eventually<readonly Key[]>;
}

// Signing in and out. The token is sent once and never kept.
import { useLayoutEffect, useState } from "preact/hooks";
import type { OpenedSession } from "../../reports.ts";
import { type ApiError, request } from "./request.ts";

/** A proxy may serve several gateways on one origin. */
const STORAGE_KEY = `gatewarden-session:${location.pathname}`;
const HEADER = "X-Gatewarden-Session";

interface SessionState {
  readonly isSignedIn: boolean;
  /** Why the operator is not signed in, if that needs saying. */
  readonly notice?: string | undefined;
}

let session = withStorage((storage) => storage.getItem(STORAGE_KEY)) ?? undefined;
let onChange: ((state: SessionState) => void) | undefined;

/** A browser that blocks storage throws. The session then lasts until a reload. */
function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

function keep(next: string | undefined, notice?: string): void {
  session = next;
  withStorage((storage) => (next ? storage.setItem(STORAGE_KEY, next) : storage.removeItem(STORAGE_KEY)));
  onChange?.({ isSignedIn: next !== undefined, notice });
}

async function open(headers: Record<string, string>): Promise<void> {
  keep((await request<OpenedSession>("sign-in", headers)).session);
}

/** With no secret it sends no credential, which costs no attempt and is enough on this machine if authentication is off. */
export function signIn(secret: string): Promise<void> {
  // A header holds bytes, so a password beyond ASCII goes as UTF-8.
  const bearer = String.fromCharCode(...new TextEncoder().encode(secret));
  return open(secret ? { Authorization: `Bearer ${bearer}` } : {});
}

export function signOut(): void {
  request("sign-out", { [HEADER]: session ?? "" }).catch(() => {
    if (!session) keep(undefined, "This tab has forgotten its session, but the gateway could not be told to end it.");
  });
  keep(undefined);
}

/** Calls the API with the session, and signs out if that has ended. */
export async function call<Result>(route: string, params: object): Promise<Result> {
  const sent = session;
  return request<Result>(route, { [HEADER]: sent ?? "" }, params).catch((error: ApiError) => {
    if (error.status === 401 && sent && sent === session) keep(undefined, error.message);
    throw error;
  });
}

/** Spends the code of a link from `gatewarden open`, if the address has one. */
function spendCode(): boolean {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code === null) return false;
  history.replaceState(null, "", location.pathname);
  open({ "X-Gatewarden-Code": encodeURIComponent(code) }).catch((error: ApiError) => {
    if (!session) keep(undefined, error.message);
  });
  return true;
}

export function useSession(): SessionState {
  const [state, setState] = useState<SessionState>({ isSignedIn: session !== undefined });
  useLayoutEffect(() => {
    onChange = setState;
    if (!spendCode() && !session) signIn("").catch(() => {});
    addEventListener("hashchange", spendCode);
    return () => removeEventListener("hashchange", spendCode);
  }, []);
  return state;
}

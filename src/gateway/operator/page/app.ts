import type { Explanation, Status, Unlocked } from "../reports.ts";
import { explanationLines, unlockLines } from "../sentences.ts";
import { count, duration, limitName } from "../wording.ts";
import { button, byId, fillTable } from "./dom.ts";

const REFRESH_MS = 2000;
const PAGE_SIZE = 20;

/** Kept in this tab's memory only. */
let secret: string | undefined;
let page = 1;
let shown: { status: Status; receivedAt: number } | undefined;
let nextRefresh: ReturnType<typeof setTimeout> | undefined;

const secretInput = byId<HTMLInputElement>("secret");
const clientInput = byId<HTMLInputElement>("client");

/** Always a POST: a browser then sends `Origin`, so this page is limited as a page even on loopback. */
async function call<Result>(action: string, params: object): Promise<Result> {
  // A header holds bytes, so a password beyond ASCII goes as UTF-8.
  const bearer = String.fromCharCode(...new TextEncoder().encode(secret));
  const response = await fetch(`api/${action}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${bearer}` },
    body: JSON.stringify(params),
  }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (response.ok) return response.json();
  if (response.status === 401 || response.status === 429) signOut();
  if (response.status === 401) throw new Error("That is not the gateway's secret.");
  if (response.status === 429) {
    const wait = duration(Number(response.headers.get("Retry-After")) * 1000);
    throw new Error(
      `Too many wrong attempts. Try again in ${wait}, or run "gatewarden unlock" on the gateway's machine.`,
    );
  }
  const body = await response.json().catch(() => undefined);
  throw new Error(body?.error?.message ?? `The gateway answered ${response.status}.`);
}

async function refresh(): Promise<void> {
  try {
    const status = await call<Status>("status", { page, limit: PAGE_SIZE });
    if (secret === undefined) return;
    shown = { status, receivedAt: performance.now() };
    page = Math.min(page, status.pages);
    showSignedIn(true);
    draw(status);
    byId("notice").textContent = warningsOf(status).join(" ");
  } catch (error) {
    byId("notice").textContent = (error as Error).message;
  }
  // A refused secret is never sent again, or the page would lock its own user out.
  clearTimeout(nextRefresh);
  if (secret !== undefined) nextRefresh = setTimeout(refresh, REFRESH_MS);
}

function signOut(): void {
  secret = undefined;
  shown = undefined;
  showSignedIn(false);
  byId("summary").textContent = byId("result").textContent = "";
  secretInput.focus();
}

function showSignedIn(signedIn: boolean): void {
  byId("login").hidden = signedIn;
  byId("dashboard").hidden = byId("sign-out").hidden = !signedIn;
}

function warningsOf({ store, upstream, restartInMs }: Status): string[] {
  return [
    store === "redis (unavailable)" ? "Redis is unavailable: this gateway is counting alone." : "",
    upstream?.reachable === false ? "The upstream does not answer." : "",
    typeof restartInMs !== "number" ? "" : `A restart is due in ${duration(restartInMs)}.`,
  ].filter(Boolean);
}

function explainLink(client: string, where: string): HTMLElement {
  return button(client, "link", `Explain ${client} (${where})`, () => lookUp("explain", client));
}

function draw(status: Status): void {
  const { nearLocks, writeBuckets, tables, upstream, strict } = status;
  const facts = [
    `${upstream ? `shield for ${upstream.url}` : "gateway"} ${status.version}`,
    `up ${duration(status.uptimeMs)}`,
    `limits in ${status.store}`,
  ];
  byId("summary").textContent = [...facts, ...(strict === "off" ? [] : [`strict: ${strict}`])].join(" · ");
  byId("lock-count").textContent = count(status.locks.total);
  byId("pager").hidden = status.pages === 1;
  byId("page-number").textContent = `Page ${count(page)} of ${count(status.pages)}`;
  byId<HTMLButtonElement>("previous").disabled = page === 1;
  byId<HTMLButtonElement>("next").disabled = page === status.pages;
  drawLocks();

  const nearRows = nearLocks.entries.map((entry) => [
    explainLink(entry.key, limitName(entry)),
    limitName(entry),
    `${entry.failures} of ${entry.maxAttempts}`,
  ]);
  fillTable("near", ["Client", "Limit", "Failures"], nearRows, "Nobody is close to a lock.");
  const writeRows = (writeBuckets?.entries ?? []).map(({ key, method, used, maxRequests }) => [
    key,
    method,
    `${used} of ${maxRequests}`,
  ]);
  fillTable("writes", ["Caller", "Method", "Spent"], writeRows, "No writes in the last minute.");
  const tableRows = tables
    .filter(({ size }) => size > 0)
    .map(({ name, size, capacity }) => [name, `${count(size)} of ${count(capacity)}`]);
  fillTable("tables", ["Table", "Entries"], tableRows, "All tables are empty.");
}

/** Drawn again between refreshes, to count down. */
function drawLocks(): void {
  if (!shown) return;
  const elapsedMs = performance.now() - shown.receivedAt;
  const rows = shown.status.locks.entries.map((lock) => [
    explainLink(lock.key, limitName(lock)),
    limitName(lock),
    duration(lock.retryAfterMs - elapsedMs),
    button("Unlock", "", `Unlock ${lock.key} (${limitName(lock)})`, () => lookUp("unlock", lock.key)),
  ]);
  fillTable("locks", ["Client", "Limit", "Free in", "Action"], rows, "Nobody is locked out.");
}

async function lookUp(action: "explain" | "unlock", client: string): Promise<void> {
  const result = byId("result");
  clientInput.value = client;
  try {
    const lines =
      action === "explain"
        ? explanationLines(await call<Explanation>(action, { client }))
        : unlockLines(await call<Unlocked>(action, { client }));
    result.textContent = lines.join("\n");
    result.focus();
    if (action === "unlock") await refresh();
  } catch (error) {
    (secret === undefined ? byId("notice") : result).textContent = (error as Error).message;
  }
}

function turnPage(by: number): void {
  page = Math.max(1, page + by);
  void refresh();
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  secret = secretInput.value;
  secretInput.value = "";
  void refresh();
});
byId<HTMLFormElement>("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  void lookUp(event.submitter?.id === "unlock" ? "unlock" : "explain", clientInput.value);
});
byId("sign-out").addEventListener("click", signOut);
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
setInterval(drawLocks, 250);
secretInput.focus();

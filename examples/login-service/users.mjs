// Stands in for a database and a mailer. There is one user, and mails go to standard output.
// Run: ADMIN_TOKEN=… HOOK_SECRET=… PASSWORD=… node server.mjs
import { createHmac, hash, randomInt, randomUUID, scrypt, timingSafeEqual } from "node:crypto";
import { promisify } from "node:util";

const { PASSWORD, HOOK_SECRET } = process.env;
if (!PASSWORD || !HOOK_SECRET) throw new Error("set PASSWORD and HOOK_SECRET");

const TICKET_MS = 300_000;
const salt = randomUUID();
const hashOf = async (password) => (await promisify(scrypt)(String(password), salt, 32)).toString("hex");
const isSame = (a, b) => timingSafeEqual(hash("sha256", String(a), "buffer"), hash("sha256", String(b), "buffer"));
const hashes = new Map([["user@example.com", await hashOf(PASSWORD)]]);
const tickets = new Map();

export const normalize = (email) => (typeof email === "string" ? email.trim().toLowerCase() : "");
export const emailOfTicket = (ticket) => tickets.get(ticket)?.email;
export const codeIsRight = (ticket, code) => tickets.has(ticket) && isSame(code, tickets.get(ticket).code);

/** Hashes first, so that an unknown user takes as long as a known one. */
export async function passwordIsRight(email, password) {
  return isSame(await hashOf(password), hashes.get(normalize(email)) ?? "");
}

export function signatureIsRight(body = "", signature = "") {
  return isSame(signature, createHmac("sha256", HOOK_SECRET).update(body).digest("hex"));
}

export function sendCode(email) {
  const ticket = randomUUID();
  const code = String(randomInt(1_000_000)).padStart(6, "0");
  tickets.set(ticket, { email: normalize(email), code });
  setTimeout(() => tickets.delete(ticket), TICKET_MS).unref();
  console.log(`To ${normalize(email)}: your code is ${code}`);
  return ticket;
}

export function openSession(ticket) {
  tickets.delete(ticket);
  return randomUUID();
}

/** Answers the same whether or not the user exists. */
export function sendResetMail(email) {
  if (hashes.has(normalize(email))) console.log(`To ${normalize(email)}: here is how to reset your password`);
  return { sent: "if that address has an account" };
}

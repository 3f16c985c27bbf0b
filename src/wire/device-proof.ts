import { createPublicKey, hash, type KeyObject, verify } from "node:crypto";
import { type ConnectParams, roleOf } from "./connect.ts";
import { PROOF_ERRORS } from "./connect-errors.ts";
import type { ErrorShape } from "./errors.ts";

const MAX_CLOCK_SKEW_MS = 120_000;
const PUBLIC_KEY_BYTES = 32;

export interface Challenge {
  readonly nonce: string;
  readonly ts: number;
}

export function deviceIdOf(rawPublicKey: Buffer): string {
  return hash("sha256", rawPublicKey, "hex");
}

/** The text that a device signs. */
export function signedText(
  version: "v2" | "v3",
  params: Omit<ConnectParams, "device">,
  device: { readonly id: string; readonly signedAt: number; readonly nonce: string },
): string {
  const { client, auth, scopes = [] } = params;
  const token = auth?.token ?? auth?.deviceToken ?? auth?.bootstrapToken ?? "";
  const common = [
    device.id,
    client.id,
    client.mode,
    roleOf(params),
    scopes.join(","),
    device.signedAt,
    token,
    device.nonce,
  ];
  const metadata = version === "v3" ? [client.platform, client.deviceFamily].map(normalizeMetadata) : [];
  return [version, ...common, ...metadata].join("|");
}

export function normalizeMetadata(value: string | undefined): string {
  return (value ?? "").trim().replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

/** The key's 32 raw bytes, from base64url, base64 or PEM. */
export function rawPublicKey(text: string): Buffer | undefined {
  const pem = /-----BEGIN PUBLIC KEY-----([^-]+)/.exec(text)?.[1];
  // An Ed25519 key's DER form is 12 bytes of header, then the key.
  const bytes = pem ? Buffer.from(pem, "base64").subarray(12) : Buffer.from(text, "base64url");
  return bytes.length === PUBLIC_KEY_BYTES ? bytes : undefined;
}

/** What is wrong with a connect's device proof, if it has one and anything is. The signature, which costs most, is last. */
export function proofError(params: ConnectParams, challenge: Challenge): ErrorShape | undefined {
  const { device } = params;
  if (!device) return undefined;
  const raw = rawPublicKey(device.publicKey);
  if (!raw || deviceIdOf(raw) !== device.id) return PROOF_ERRORS.id;
  // Measured from the challenge, so a wall clock that jumps in between refuses nobody.
  if (Math.abs(device.signedAt - challenge.ts) > MAX_CLOCK_SKEW_MS) return PROOF_ERRORS.expired;
  if (device.nonce.trim() === "") return PROOF_ERRORS.noNonce;
  if (device.nonce !== challenge.nonce) return PROOF_ERRORS.nonce;

  const key: KeyObject = createPublicKey({
    format: "jwk",
    key: { kty: "OKP", crv: "Ed25519", x: raw.toString("base64url") },
  });
  const signature = Buffer.from(device.signature, "base64url");
  const signs = (version: "v2" | "v3") =>
    verify(null, Buffer.from(signedText(version, params, device)), key, signature);
  return signs("v3") || signs("v2") ? undefined : PROOF_ERRORS.signature;
}

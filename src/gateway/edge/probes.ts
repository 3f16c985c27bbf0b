import { type HttpAnswer, json, LIVE } from "../../wire/http.ts";

const PROBE_PATH = /^\/(health|ready|startup)z?$/;

export function isProbe(path: string): boolean {
  return PROBE_PATH.test(path);
}

export function isLivenessProbe(path: string): boolean {
  return path === "/health" || path === "/healthz";
}

/** The probes take no credential, so they offer nothing to guess at. */
export function probeAnswer(path: string, passes: boolean): HttpAnswer {
  const status = passes ? 200 : 503;
  if (path.startsWith("/ready")) return json(status, { ready: passes });
  if (path.startsWith("/startup")) return json(status, { ok: passes, status: passes ? "started" : "starting" });
  return passes ? LIVE : json(status, { ok: false, status: "down" });
}

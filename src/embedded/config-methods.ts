import { z } from "zod";
import { ConfigError } from "../config/config-error.ts";
import type { ConfigFile, Snapshot } from "../config/config-file.ts";
import { ConfigWriter, type WriteResult } from "../config/config-writer.ts";
import { redact } from "../config/redact.ts";
import type { Control } from "../gateway/lifecycle.ts";
import { invalidRequest, RpcError } from "../wire/errors.ts";
import { readParams } from "../wire/params.ts";
import { ADMIN, READ } from "./access.ts";
import type { Method, MethodTable } from "./methods.ts";

const writeParams = z.object({
  raw: z.string().min(1),
  baseHash: z.string().optional(),
  replacePaths: z.array(z.string()).default([]),
});

export function configMethods(file: ConfigFile, control: Control): MethodTable {
  const { path } = file;
  const writer = new ConfigWriter(file);

  function describe() {
    let snapshot: Snapshot | undefined;
    let issues: ReturnType<typeof issuesOf> = [];
    try {
      snapshot = file.snapshot();
      file.settingsOf(snapshot);
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      issues = issuesOf(error);
    }
    const parsed = redact(snapshot?.parsed ?? {});
    // Written afresh, because comments can hold secrets too.
    const raw = snapshot ? JSON.stringify(parsed, null, 2) : null;
    const config = redact(snapshot?.tree ?? {});
    return {
      path,
      exists: file.exists,
      raw,
      parsed,
      config,
      valid: issues.length === 0,
      hash: snapshot?.hash,
      issues,
      warnings: [],
    };
  }

  function writeMethod(
    name: string,
    write: (raw: string, baseHash: string, replacePaths: string[]) => Promise<WriteResult>,
  ): Method {
    async function attempt(raw: string, baseHash: string | undefined, replacePaths: string[]) {
      if (baseHash) return write(raw, baseHash, replacePaths);
      // A file that does not parse has no hash. Its own error is then the useful one.
      file.snapshot();
      throw refusal(`config base hash required for ${path}; re-run config.get and retry with baseHash`);
    }
    return {
      scope: ADMIN,
      async handle(params) {
        const { raw, baseHash, replacePaths } = readParams(name, writeParams, params);
        const result = await attempt(raw, baseHash, replacePaths).catch((error) => {
          throw error instanceof ConfigError ? refusal(error.message, { issues: issuesOf(error) }) : error;
        });
        if (result.outcome === "stale") throw refusal("config changed since last load; re-run config.get and retry");
        const { snapshot, changedPaths } = result;
        const noop = changedPaths.length === 0 || undefined;
        if (!noop) control.reload();
        return { ok: true, noop, path, hash: snapshot.hash, config: redact(snapshot.tree), changedPaths };
      },
    };
  }

  return {
    "config.get": { scope: READ, handle: describe },
    "config.patch": writeMethod("config.patch", (raw, baseHash, replacePaths) =>
      writer.patch(raw, baseHash, replacePaths),
    ),
    "config.apply": writeMethod("config.apply", (raw, baseHash) => writer.apply(raw, baseHash)),
  };
}

function refusal(message: string, details?: Record<string, unknown>): RpcError {
  return new RpcError(invalidRequest(message, details));
}

function issuesOf({ path, why }: ConfigError) {
  return [{ path, message: why }];
}

import * as z from "zod";
import { ConfigError } from "../../config/config-error.ts";
import type { ConfigFile, Snapshot } from "../../config/config-file.ts";
import { ConfigWriter, type WriteResult } from "../../config/config-writer.ts";
import { redact } from "../../config/redact.ts";
import { invalidRequest, RpcError } from "../../wire/errors.ts";
import type { Control } from "../edge/lifecycle.ts";
import { ADMIN, READ } from "./access.ts";
import { type MethodTable, methodsWith } from "./methods.ts";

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

  async function change(baseHash: string | undefined, write: (baseHash: string) => Promise<WriteResult>) {
    try {
      if (!baseHash) {
        // A file that does not parse has no hash. Its own error is then the useful one.
        file.snapshot();
        throw refusal(`config base hash required for ${path}; re-run config.get and retry with baseHash`);
      }
      return report(await write(baseHash));
    } catch (error) {
      throw error instanceof ConfigError ? refusal(error.message, { issues: issuesOf(error) }) : error;
    }
  }

  function report(result: WriteResult) {
    if (result.outcome === "stale") throw refusal("config changed since last load; re-run config.get and retry");
    const { snapshot, changedPaths } = result;
    const noop = changedPaths.length === 0 || undefined;
    if (!noop) control.reload(result.file);
    return { ok: true, noop, path, hash: snapshot.hash, config: redact(snapshot.tree), changedPaths };
  }

  return {
    "config.get": { scope: READ, handle: describe },
    ...methodsWith((define) => {
      define("config.patch", ADMIN, writeParams, ({ raw, baseHash, replacePaths }) =>
        change(baseHash, (hash) => writer.patch(raw, hash, replacePaths)),
      );
      define("config.apply", ADMIN, writeParams, ({ raw, baseHash }) =>
        change(baseHash, (hash) => writer.apply(raw, hash)),
      );
    }),
  };
}

function refusal(message: string, details?: Record<string, unknown>): RpcError {
  return new RpcError(invalidRequest(message, details));
}

function issuesOf({ path, why }: ConfigError) {
  return [{ path, message: why }];
}

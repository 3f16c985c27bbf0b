// The part of openclaw.json that is ours. Every other key is left alone.
import * as z from "zod";
import { isRecord } from "../common/json.ts";
import { DEFAULT_RATE_LIMIT, LARGEST_RATE_LIMIT, numberProblem } from "../guard/policy.ts";
import { ConfigError } from "./config-error.ts";
import { mapValues, type Tree } from "./document.ts";
import type { Variables } from "./variables.ts";

const section = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape).prefault({} as never);
const count = (largest: number) =>
  z.custom<number>((value) => !numberProblem(value, largest), { error: ({ input }) => numberProblem(input, largest) });
const limit = (name: keyof typeof LARGEST_RATE_LIMIT) =>
  count(LARGEST_RATE_LIMIT[name]).default(DEFAULT_RATE_LIMIT[name]);
const flag = z.boolean().optional();
const texts = z.array(z.string()).default([]);
const secret = z.union(
  [z.string(), z.object({ source: z.string(), provider: z.string().optional(), id: z.string() })],
  {
    error: "must be text, or a reference with a source and an id",
  },
);
const plugin = section({ enabled: flag, config: section({ publicUrl: z.string().optional() }) });

const schema = z.object({
  gateway: section({
    port: count(65_535).optional(),
    bind: z.enum(["loopback", "lan", "tailnet", "auto", "custom"]).default("loopback"),
    customBindHost: z.string().optional(),
    publicOrigin: z.string().optional(),
    tls: section({ enabled: flag }),
    auth: section({
      mode: z.enum(["token", "password", "none", "trusted-proxy"]).optional(),
      token: secret.optional(),
      password: secret.optional(),
      rateLimit: z
        .strictObject({
          maxAttempts: limit("maxAttempts"),
          windowMs: limit("windowMs"),
          lockoutMs: limit("lockoutMs"),
          exemptLoopback: z.boolean().default(DEFAULT_RATE_LIMIT.exemptLoopback),
        })
        .prefault({}),
    }),
    trustedProxies: texts,
    allowRealIpFallback: flag,
    controlUi: section({
      allowedOrigins: texts,
      basePath: z.string().optional(),
      dangerouslyAllowHostHeaderOriginFallback: flag,
    }),
    nodes: section({ pairing: section({ autoApproveLocal: flag }) }),
    reload: section({ mode: z.enum(["hybrid", "hot", "restart", "off"]).optional() }),
  }),
  hooks: section({
    enabled: flag,
    token: z.string().optional(),
    path: z.string().optional(),
    mappings: z.array(z.object({ match: section({ path: z.string().optional() }) })).default([]),
  }),
  plugins: section({ entries: section({ "admin-http-rpc": plugin, "device-pair": plugin }) }),
});

export type Written = z.infer<typeof schema>;

/** Settings with a fixed set of values, which must be filled in before they can be checked. */
const CHOICES = ["gateway.bind", "gateway.auth.mode", "gateway.reload.mode"];

function withChoicesFilled(value: unknown, path: string, variables: Variables): unknown {
  if (typeof value === "string") return CHOICES.includes(path) ? variables.fill(value, path) : value;
  const holdsChoice = isRecord(value) && CHOICES.some((choice) => choice.startsWith(path));
  return holdsChoice
    ? mapValues(value, (child, key) => withChoicesFilled(child, path ? `${path}.${key}` : key, variables))
    : value;
}

export function checkTree(tree: Tree, variables: Variables): Written {
  const result = schema.safeParse(withChoicesFilled(tree, "", variables));
  if (result.success) return result.data;
  const issue = result.error.issues[0];
  const path = issue?.path.join(".") ?? "";
  if (issue?.code !== "unrecognized_keys") throw new ConfigError(path, issue?.message ?? "invalid");
  throw new ConfigError(
    `${path}.${issue.keys[0]}`,
    `unknown key; the keys are ${Object.keys(DEFAULT_RATE_LIMIT).join(", ")}`,
  );
}

// Takes over what the gateways of 0.2.0 stored in Redis in another form than ours.
import { isIPv4, networkOf } from "../identity/address.ts";
import type { Key } from "../limits/key.ts";
import type { Lockout } from "../limits/lockout.ts";
import type { RedisClient } from "./client.ts";
import { askEach, COUNTS_AND_LOCKS, scan } from "./scan.ts";
import { GATEWAY_UPGRADE } from "./scripts/index.ts";

const TAGS = 2 ** 16;
const TAGS_IN_A_CALL = 2048;
const IPV6_HOSTS = { has: (key: Key) => key.text === undefined && !isIPv4(key) && (key.w2 | key.w3) !== 0 };

/** `daily` is strict mode's rule, which counted each IPv6 address and now counts its /64. */
export async function upgradeGateway(client: RedisClient, daily: Lockout | undefined): Promise<void> {
  const keys = ["gateway:upgraded", "shared-secret:known:spared"].map((name) => client.namespace + name);
  if (Number(await client.run(GATEWAY_UPGRADE, keys, "isDone")) !== 0) return;
  for (let tag = 0; tag < TAGS; tag += TAGS_IN_A_CALL)
    if ((await client.run(GATEWAY_UPGRADE, keys, "moveTagged", tag, TAGS_IN_A_CALL)) === undefined) return;
  if (daily) {
    const hosts = (await scan(client, daily, COUNTS_AND_LOCKS, IPV6_HOSTS)) ?? [];
    for (const { key, used, waitMs } of (await askEach(client, "clear", daily, hosts)) ?? []) {
      const claims = [{ lockout: daily, key: networkOf(key), enforced: true }];
      if (waitMs > 0) await client.decide("restore", claims, waitMs);
      await Promise.all(Array.from({ length: used }, () => client.decide("wrong", claims)));
    }
  }
  await client.run(GATEWAY_UPGRADE, keys, "finish");
}

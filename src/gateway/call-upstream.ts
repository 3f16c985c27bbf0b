import { GatewayConnection } from "../gateway-client/connection.ts";
import { explainError } from "../gateway-client/explain-error.ts";
import { invalidRequest, RpcError } from "../wire/errors.ts";
import { parseUpstream } from "./shield/upstream.ts";

/** Makes one call for `gatewarden devices`, whose shell may not have the secret that the shield has. */
export async function callUpstream(
  upstream: string | undefined,
  token: string | undefined,
  method: string,
  params: unknown,
): Promise<unknown> {
  let connection: GatewayConnection | undefined;
  try {
    if (upstream === undefined) throw new Error("this gateway is no shield");
    if (token === undefined) throw new Error("the shield cannot read the secret; give it with --token");
    const options = { displayName: "gatewarden devices", scopes: ["operator.admin"] };
    connection = await GatewayConnection.open({ url: parseUpstream(upstream), token }, options);
    return await connection.request(method, params ?? {});
  } catch (error) {
    const isNotLocal =
      error instanceof RpcError && (error.details?.code === "MISSING_SCOPE" || error.message.endsWith("HTTP 403"));
    const hint = isNotLocal ? ". OpenClaw does not see the shield as local; run openclaw devices where it runs" : "";
    throw new RpcError(invalidRequest(explainError(error) + hint));
  } finally {
    connection?.close();
  }
}

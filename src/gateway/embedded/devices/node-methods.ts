import * as z from "zod";
import { invalidRequest, RpcError } from "../../../wire/errors.ts";
import { PAIRING, requireScopes } from "../access.ts";
import { type MethodTable, methodsWith } from "../methods.ts";
import { scopesToApprove } from "./capabilities.ts";
import type { Device } from "./device.ts";
import type { Devices } from "./devices.ts";

const byRequest = z.object({ requestId: z.string() });

export function nodeMethods(devices: Devices): MethodTable {
  const { registry, nodeRequests } = devices;

  function resolve(requestId: string, nodeId: string, decision: "approved" | "rejected"): void {
    nodeRequests.dropWhere((request) => request.requestId === requestId);
    devices.announce("node.pair.resolved", { requestId, nodeId, decision, ts: Date.now() });
  }

  return methodsWith((define) => {
    define("node.pair.list", PAIRING, z.object({}), () => ({
      pending: nodeRequests.all(),
      paired: registry
        .all()
        .filter((device) => device.capabilities)
        .map(describeNode),
    }));

    define("node.pair.approve", PAIRING, byRequest, async ({ requestId }, caller) => {
      const { nodeId, caps, commands, permissions } = nodeRequests.require(requestId);
      const capabilities = { caps, commands, permissions };
      requireScopes(caller, scopesToApprove(capabilities));
      const node = await registry.change(nodeId, (device) => {
        nodeRequests.require(requestId);
        if (!device) throw new RpcError(invalidRequest("unknown nodeId"));
        // An approval replaces the one before, so it can take away as well as give.
        if (device.capabilities) requireScopes(caller, scopesToApprove(device.capabilities));
        return { ...device, capabilities };
      });
      resolve(requestId, nodeId, "approved");
      return { requestId, node: node && describeNode(node) };
    });

    define("node.pair.reject", PAIRING, byRequest, ({ requestId }) => {
      const { nodeId } = nodeRequests.require(requestId);
      resolve(requestId, nodeId, "rejected");
      return { requestId, nodeId };
    });

    define("node.pair.remove", PAIRING, z.object({ nodeId: z.string() }), async ({ nodeId }, caller) => {
      await registry.change(nodeId, (device) => {
        if (!device?.capabilities) throw new RpcError(invalidRequest("unknown nodeId"));
        requireScopes(caller, scopesToApprove(device.capabilities));
        return { ...device, capabilities: undefined };
      });
      devices.disconnect(nodeId, "node");
      return { nodeId };
    });
  });
}

function describeNode({ deviceId, displayName, platform, remoteIp, createdAtMs, approvedAtMs, capabilities }: Device) {
  return { nodeId: deviceId, displayName, platform, remoteIp, createdAtMs, approvedAtMs, ...capabilities };
}

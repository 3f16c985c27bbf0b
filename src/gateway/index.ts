export type { GuardEvent } from "../guard/events.ts";
export { createGateway, type Gateway } from "./create-gateway.ts";
export type { Caller } from "./embedded/access.ts";
export type { GatewayModule, Host, MethodOptions, Receiver, Webhook } from "./embedded/host.ts";
export type { GatewayOptions } from "./options.ts";

import { describe, test } from "vitest";
import { link, NAMESPACES, startHost } from "../../harness/network.js";
import { expectClientsToldApart, GUESSER, NEIGHBOUR, startShieldOn, visitor } from "./site.js";
import { reverseProxy, tailscale } from "./stand-ins.js";

const USER = { "tailscale-user-login": "user@example.com", "tailscale-user-name": "User" };

describe.skipIf(!NAMESPACES)("namespaces: Tailscale", () => {
  test.each([
    ["Serve", USER, "100.64.0.1", ["100.64.0.5", "100.64.0.6"]],
    ["Funnel", { "tailscale-funnel-request": "?1" }, "192.0.2.1", [GUESSER, NEIGHBOUR]],
  ])("%s: clients are told apart", async (_mode, identity, own, addresses) => {
    const [server, peers] = await Promise.all([startHost(), startHost()]);
    link(server, [own], peers, addresses);
    const shield = await startShieldOn(server);
    const toShield = () => server.connect({ host: "127.0.0.1", port: 18788 });
    await server.listen(reverseProxy(tailscale(identity), toShield), { host: own, port: 443 });
    const toServer = (localAddress) => peers.connect({ host: own, port: 443, localAddress });
    await expectClientsToldApart(shield, ...addresses.map((address) => visitor(address, toServer)));
  });
});

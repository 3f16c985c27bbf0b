import { isIP } from "node:net";
import fc from "fast-check";
import ipaddr from "ipaddr.js";
import { describe, expect, test } from "vitest";
import { SEEDED } from "../../harness/model.js";
import { formatAddress, parseAddress } from "../../src/identity/address.ts";
import { attribute } from "../../src/identity/attribution.ts";
import { normalizeOrigin, originProblem } from "../../src/identity/origin.ts";
import { contains, parseRange, parseRanges } from "../../src/identity/range.ts";

const runs = { ...SEEDED, numRuns: Number(process.env.FUZZ_RUNS ?? 20_000) };
const address = fc.oneof(fc.ipV4(), fc.ipV6());
const pieces = (...parts) => fc.array(fc.constantFrom(...parts), { maxLength: 18 }).map((chosen) => chosen.join(""));
const mutated = fc
  .tuple(address, fc.nat(45), fc.nat(2), fc.constantFrom("", ":", "::", ".", "0", "f", "g", "%", " ", "٣", "1.2.3.4"))
  .map(([text, at, drop, insert]) => text.slice(0, at) + insert + text.slice(at + drop));

/** ipaddr.js reads ::a.b.c.d as the mapped form, which RFC 4291 does not, so a dotted tail is turned to hex first. */
function reference(text) {
  const bare = text
    .replace(/%.*/, "")
    .replace(
      /:(\d+\.\d+\.\d+\.\d+)$/,
      (_, quad) => `:${ipaddr.parse(quad).toIPv4MappedAddress().toNormalizedString().slice(15)}`,
    );
  const parsed = ipaddr.process(bare);
  return parsed.kind() === "ipv4" ? parsed.toString() : parsed.toRFC5952String();
}

describe("addresses", () => {
  test("are accepted exactly when Node accepts them, and mean what ipaddr.js says", () => {
    const text = fc.oneof(
      address,
      mutated,
      pieces(":", ":", "::", "0", "1", "ffff", "ABCD", ".", "255", "256", "%e", "1.2.3.4"),
    );
    const property = fc.property(text, (given) => {
      const withoutPort = given.replace(/^([\d.]+):(\d{1,5})$/, (all, host, port) =>
        Number(port) < 65_536 ? host : all,
      );
      const parsed = parseAddress(given);
      expect(parsed && formatAddress(parsed)).toBe(isIP(withoutPort) ? reference(withoutPort) : undefined);
    });
    fc.assert(property, runs);
  });

  test.each([
    "",
    "[",
    "[]",
    "[1.2.3.4]",
    "[::1",
    "[::1]x",
    "[::1]:",
    "[::1]:65536",
    "1.2.3.4:",
    "127.1",
    "0x7f.0.0.1",
    "010.0.0.1",
    "2130706433",
  ])("%j is not one", (text) => expect(parseAddress(text)).toBeUndefined());

  test("fall in a range exactly when ipaddr.js says so", () => {
    const bytes = fc.constantFrom(4, 16).chain((length) => fc.uint8Array({ minLength: length, maxLength: length }));
    const property = fc.property(bytes, fc.nat(128), fc.nat(127), (base, length, flipped) => {
      const bits = length % (base.length * 8 + 1);
      const other = Uint8Array.from(base);
      other[(flipped >> 3) % base.length] ^= 128 >> (flipped & 7);
      const [a, b] = [base, other].map((each) => ipaddr.fromByteArray([...each]));
      expect(contains(parseRange(`${a}/${bits}`), parseAddress(b.toString()))).toBe(b.match(a, bits));
    });
    fc.assert(property, { ...runs, numRuns: runs.numRuns / 5 });
  });

  test.each(["10.0.0.0/33", "::/129", "10.0.0.0/", "10.0.0.0/8/8", "example.com"])("%s is no range", (text) =>
    expect(parseRange(text)).toBeUndefined(),
  );

  test.each(["10.0.0.5:8080/32", "::ffff:10.0.0.0/8"])("%s, which would hold all of IPv4, is no range", (text) =>
    expect(parseRange(text)).toBeUndefined(),
  );
});

describe("attribution", () => {
  const trust = { trustedProxies: parseRanges(["127.0.0.1", "10.0.0.0/8"], ""), allowRealIpFallback: false };
  function who(peer, headers, more) {
    const client = attribute(parseAddress(peer), headers, { ...trust, ...more });
    return client && (client.loopback ? "local" : formatAddress(client.address));
  }
  const forwarded = (chain) => ({ "x-forwarded-for": chain });

  test.each([
    ["127.0.0.1", {}, "local"],
    ["127.0.0.2", { via: "1.1 proxy" }, "local"],
    ["10.0.0.1", {}, undefined],
    ["198.51.100.1", {}, "198.51.100.1"],
    ["127.0.0.2", forwarded("203.0.113.1"), undefined],
    ["198.51.100.1", { forwarded: "for=203.0.113.1" }, undefined],
    ["198.51.100.1", { "tailscale-user-login": "x" }, undefined],
    ["127.0.0.1", { "x-forwarded-proto": "" }, undefined],
    ["127.0.0.1", forwarded("127.0.0.1"), undefined],
    ["127.0.0.1", forwarded("10.1.1.1"), undefined],
    ["127.0.0.1", { "x-real-ip": "203.0.113.1" }, undefined],
    ["::ffff:10.0.0.1", forwarded("192.0.2.9, 203.0.113.1:4711, junk, ::1, 10.0.0.2"), "203.0.113.1"],
    ["127.0.0.1", forwarded("[2001:DB8::1]:4711"), "2001:db8::1"],
    ["64:ff9b::a00:1", forwarded("203.0.113.1"), undefined],
  ])("peer %s with %j is %s", (peer, headers, expected) => expect(who(peer, headers)).toBe(expected));

  test("X-Real-IP counts only as an allowed fallback, and never as loopback", () => {
    const allowed = { allowRealIpFallback: true };
    expect(who("127.0.0.1", { "x-real-ip": "203.0.113.1" }, allowed)).toBe("203.0.113.1");
    expect(who("127.0.0.1", { "x-real-ip": "203.0.113.1", ...forwarded("192.0.2.1") }, allowed)).toBe("192.0.2.1");
    expect(who("127.0.0.1", { "x-real-ip": "127.0.0.1" }, allowed)).toBeUndefined();
  });

  test("nothing that a client writes before its proxy's entry changes who it is, or makes it local", () => {
    const junk = fc.array(fc.oneof(address, mutated, fc.string(), fc.constantFrom("127.0.0.1", "10.0.0.1", "")), {
      maxLength: 6,
    });
    const property = fc.property(junk, (entries) => {
      expect(who("127.0.0.1", forwarded(`${entries.join(",")}, 203.0.113.7`))).toBe("203.0.113.7");
      expect(who("127.0.0.1", forwarded(entries.join(",")))).not.toBe("local");
    });
    fc.assert(property, { ...runs, numRuns: runs.numRuns / 10 });
  });
});

describe("origins", () => {
  const policy = { allowedOrigins: ["https://ui.example"], hostHeaderFallback: false };
  const refused = "origin not allowed";
  const invalid = "origin missing or invalid";

  test.each([
    ["HTTPS://UI.example:443/", "gw.example", false, undefined],
    ["https://ui.example.evil.example", "gw.example", false, refused],
    ["http://localhost:3000", "127.0.0.1:18789", true, undefined],
    ["http://localhost:3000", "localhost:3000", false, refused],
    ["http://192.168.1.5:18789", "192.168.1.5:18789", false, undefined],
    ["http://192.168.1.5:1", "192.168.1.5:18789", false, refused],
    ["https://box.tail1.ts.net", "box.tail1.ts.net", false, undefined],
    ["http://rebound.example:18789", "rebound.example:18789", true, refused],
    ["http://127.0.0.1.evil.example", "127.0.0.1", true, refused],
    ["null", "localhost", true, invalid],
    ["file://", "localhost", true, invalid],
    ["https://ui.example/path", "localhost", true, invalid],
    [undefined, "localhost", true, invalid],
  ])("%s at %s (loopback: %s): %s", (origin, host, local, expected) =>
    expect(originProblem(origin, host, local, policy)).toBe(expected),
  );

  test("the wildcard and the Host fallback widen only what they name", () => {
    expect(
      ["https://any.example", "null"].map((origin) => originProblem(origin, "h", false, { allowedOrigins: ["*"] })),
    ).toEqual([undefined, invalid]);
    const fallback = { ...policy, hostHeaderFallback: true };
    expect(
      ["https://gw.example", "https://b.example"].map((origin) => originProblem(origin, "gw.example", false, fallback)),
    ).toEqual([undefined, refused]);
  });

  test("any text normalizes to a fixed point, and a remote page passes only as the listed origin", () => {
    const text = fc.oneof(
      fc.string(),
      pieces(
        "https://",
        "http://",
        "ui.example",
        "UI.EXAMPLE",
        ":443",
        ":",
        "/",
        "@",
        ".",
        "\\",
        "#",
        "[::1]",
        "localhost",
        "%2e",
      ),
    );
    const property = fc.property(text, (origin) => {
      expect(normalizeOrigin(normalizeOrigin(origin))).toBe(normalizeOrigin(origin));
      if (!originProblem(origin, "gw.example", false, policy))
        expect(new URL(origin).origin).toBe("https://ui.example");
    });
    fc.assert(property, { ...runs, numRuns: runs.numRuns / 4 });
  });
});

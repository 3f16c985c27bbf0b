const random = (below) => Math.floor(Math.random() * below);
const quad = (number) => `${number >>> 24}.${(number >>> 16) & 255}.${(number >>> 8) & 255}.${number & 255}`;

/** Multiplying by an odd number scatters the indexes without a repeat; the top bit keeps them clear of loopback. */
export const ipv4 = (index) => quad(Math.imul(index, 0x2545f491) | 0x80000000);
export const ipv6 = () => `2001:db8:${Array.from({ length: 6 }, () => random(65_536).toString(16)).join(":")}`;
export const among = (count) => () => ipv4(random(count));

/** Flat strings whose hash nobody has taken yet, as a server gets them from a socket. */
export function fresh(count, next) {
  return Array.from({ length: count }, () => Buffer.from(next()).toString("latin1"));
}

import type { Writable } from "node:stream";
import { styleText } from "node:util";
import type { Log, LogLevel } from "../../common/log.ts";
import { jsonLine, printable } from "../../common/text.ts";

/** Past this much unwritten text, lines are dropped and counted: a log that nobody reads must not stop the gateway. */
const MAX_UNWRITTEN_BYTES = 1024 * 1024;
const LONGEST_FIELD = 500;
const COLORS = { info: "green", warn: "yellow", error: "red" } as const;

type Fields = Readonly<Record<string, unknown>>;

/** A log that is readable on a terminal, and one JSON object a line anywhere else. */
export function logTo(stream: Writable & { isTTY?: boolean; hasColors?(): boolean }): Log {
  const format = stream.isTTY ? readable(stream.hasColors?.() ?? false) : asJson;
  let dropped = 0;
  return (level, message, fields = {}) => {
    if (stream.writableLength > MAX_UNWRITTEN_BYTES) {
      dropped++;
      return;
    }
    if (dropped > 0) stream.write(format("warn", "log lines dropped while nothing read them", { count: dropped }));
    dropped = 0;
    stream.write(format(level, message, shortened(fields)));
  };
}

function shortened(fields: Fields): Fields {
  const cut = (value: unknown) => (typeof value === "string" ? value.slice(0, LONGEST_FIELD) : value);
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, cut(value)]));
}

function asJson(level: LogLevel, msg: string, fields: Fields): string {
  return jsonLine({ time: new Date().toISOString(), level, msg, ...fields });
}

function readable(colors: boolean) {
  return (level: LogLevel, message: string, fields: Fields): string => {
    const pairs = Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => ` ${name}=${/^[\w.:/@[\]-]+$/.test(String(value)) ? value : JSON.stringify(value)}`);
    const label = level.toUpperCase().padEnd(5);
    const time = new Date().toTimeString().slice(0, 8);
    return `${time} ${colors ? styleText(COLORS[level], label) : label} ${printable(message + pairs.join(""))}\n`;
  };
}

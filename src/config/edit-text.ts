// Changes a JSON5 text by splicing, so that comments, quotes, layout and line endings outside the change stay.
import { isDeepStrictEqual } from "node:util";
import { type ArrayNode, type MemberNode, type ObjectNode, parse, type ValueNode } from "@humanwhocodes/momoa";
import JSON5 from "json5";
import { isRecord } from "../common/json.ts";
import { childOf, type Tree } from "./document.ts";

interface Splice {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

/** A member of an object or an element of an array, and whether it stays. */
interface Item {
  readonly start: number;
  readonly end: number;
  readonly stays: boolean;
}

const TRIVIA = /(?:\s+|\/\/.*|\/\*[\s\S]*?\*\/)*/y;
const BLANK_REST_OF_LINE = /[ \t]*\r?\n/y;
const INDENT = /[ \t]*/y;

/** The text of `after`, as close as can be to `text`, which holds `before`. */
export function editText(text: string, before: unknown, after: unknown): string {
  const root = parse(text, { mode: "json5" }).body;
  const editor = new Editor(text, root);
  editor.change(root, before, after);
  return editor.result();
}

class Editor {
  readonly #text: string;
  readonly #splices: Splice[] = [];
  readonly #newline: string;
  /** A file with quoted keys may be read by plain JSON tools too, so what is added to it is plain JSON. */
  readonly #plainJson: boolean;

  constructor(text: string, root: ValueNode) {
    this.#text = text;
    this.#newline = text.includes("\r\n") ? "\r\n" : "\n";
    this.#plainJson = root.type !== "Object" || root.members[0]?.name.type !== "Identifier";
  }

  change(node: ValueNode, before: unknown, after: unknown): void {
    if (isDeepStrictEqual(before, after)) return;
    const { start, end } = node.loc;
    if (node.type === "Object" && isRecord(before) && isRecord(after)) this.#changeObject(node, before, after);
    else if (node.type === "Array" && Array.isArray(before) && Array.isArray(after))
      this.#changeArray(node, before, after);
    else this.#splice(start.offset, end.offset, this.#write(after, this.#indentAt(start)));
  }

  result(): string {
    let at = 0;
    let result = "";
    for (const { start, end, text } of this.#splices.sort((a, b) => a.start - b.start || a.end - b.end)) {
      result += this.#text.slice(at, Math.max(at, start)) + text;
      at = Math.max(at, end);
    }
    return result + this.#text.slice(at);
  }

  #changeObject(node: ObjectNode, before: Tree, after: Tree): void {
    // Of members with one name, the last is the one that counts.
    for (const [name, { value }] of new Map(node.members.map((member) => [nameOf(member), member]))) {
      if (Object.hasOwn(after, name)) this.change(value, childOf(before, name), after[name]);
    }
    const items = node.members.map((member) => itemOf(member, Object.hasOwn(after, nameOf(member))));
    const added = Object.keys(after).filter((name) => !Object.hasOwn(before, name));
    const key = (name: string) =>
      !this.#plainJson && /^[a-z_$][\w$]*$/i.test(name) && !isKeyword(name) ? name : JSON.stringify(name);
    this.#changeItems(node, items, (indent) =>
      added.map((name) => `${key(name)}: ${this.#write(after[name], indent)}`),
    );
  }

  #changeArray(node: ArrayNode, before: unknown[], after: unknown[]): void {
    const places = placesOfKept(before, after);
    const inPlace = before.filter((value, index) => isDeepStrictEqual(value, after[index])).length;
    if (before.length === after.length && inPlace >= places.size) {
      for (const [index, { value }] of node.elements.entries()) this.change(value, before[index], after[index]);
      return;
    }
    let written = 0;
    const items = node.elements.map((element, index) => {
      const place = places.get(index);
      const at = element.loc.start.offset;
      if (place === undefined) return itemOf(element, false);
      const indent = this.#indentOfOwnLine(at);
      const gap = indent === undefined ? " " : this.#newline + indent;
      this.#splice(
        at,
        at,
        after
          .slice(written, place)
          .map((value) => `${this.#write(value, indent)},${gap}`)
          .join(""),
      );
      written = place + 1;
      return itemOf(element, true);
    });
    this.#changeItems(node, items, (indent) => after.slice(written).map((value) => this.#write(value, indent)));
  }

  /** Removes and appends items, and leaves a comma after the last only if there was one. */
  #changeItems(
    node: ObjectNode | ArrayNode,
    items: Item[],
    writeAdded: (indent: string | undefined) => string[],
  ): void {
    const { start, end } = node.loc;
    const outer = this.#indentAt(start);
    const indent = start.line === end.line ? undefined : (this.#indentOfOwnLine(items[0]?.start) ?? `${outer}  `);
    const added = writeAdded(indent);
    const lastItem = items.at(-1);
    const trailingComma = lastItem !== undefined && this.#commaAfter(lastItem) !== undefined;

    for (const item of items) if (!item.stays) this.#remove(item);
    const lastKept = items.findLast((item) => item.stays);
    const comma = lastKept && this.#commaAfter(lastKept);
    if (lastKept && comma === undefined && added.length > 0) this.#splice(lastKept.end, lastKept.end, ",");
    if (comma !== undefined && added.length === 0 && !trailingComma) this.#splice(comma, comma + 1, "");
    if (added.length === 0) return;

    let at = end.offset - 1;
    while (/\s/.test(this.#text.charAt(at - 1))) at--;
    const gap = indent === undefined ? " " : this.#newline + indent;
    this.#splice(at, at, added.map((text) => gap + text).join(",") + (trailingComma ? "," : ""));
  }

  #remove(item: Item): void {
    const comma = this.#commaAfter(item);
    const indent = this.#indentOfOwnLine(item.start);
    const hugsComma = comma === undefined || comma === item.end;
    const end = comma === item.end ? item.end + 1 : item.end;
    if (indent !== undefined && hugsComma && this.#match(BLANK_REST_OF_LINE, end) !== "") {
      // The line goes whole, with the line break before it.
      const lineStart = item.start - indent.length;
      this.#splice(lineStart - (this.#text[lineStart - 2] === "\r" ? 2 : 1), end, "");
    } else {
      this.#splice(item.start, end, "");
      if (!hugsComma) this.#splice(comma, comma + 1, "");
    }
  }

  #write(value: unknown, indent: string | undefined): string {
    const space = indent === undefined || !isRecord(value) ? undefined : 2;
    const json5 = JSON5.stringify(value, { space, quote: '"' });
    const isJson = !/Infinity|NaN/.test(json5);
    const plain = isJson && (this.#plainJson || /\b(null|true|false|Infinity|NaN):/.test(json5));
    return (plain ? JSON.stringify(value, null, space) : json5).replaceAll("\n", this.#newline + indent);
  }

  #commaAfter({ end }: Item): number | undefined {
    const at = end + this.#match(TRIVIA, end).length;
    return this.#text[at] === "," ? at : undefined;
  }

  #indentAt({ offset, column }: { offset: number; column: number }): string {
    return this.#match(INDENT, offset - column + 1);
  }

  /** The indent of something that starts its line. */
  #indentOfOwnLine(offset: number | undefined): string | undefined {
    if (offset === undefined) return undefined;
    let at = offset;
    while (this.#text[at - 1] === " " || this.#text[at - 1] === "\t") at--;
    return this.#text[at - 1] === "\n" ? this.#text.slice(at, offset) : undefined;
  }

  #match(pattern: RegExp, at: number): string {
    pattern.lastIndex = at;
    return pattern.exec(this.#text)?.[0] ?? "";
  }

  #splice(start: number, end: number, text: string): void {
    this.#splices.push({ start, end, text });
  }
}

/** For each element that is kept as it is, its new index. Kept elements stay in order. */
function placesOfKept(before: readonly unknown[], after: readonly unknown[]): Map<number, number> {
  const indexes = new Map<string, number[]>();
  for (const [index, value] of [...before.entries()].reverse()) {
    const text = JSON5.stringify(value);
    indexes
      .set(text, indexes.get(text) ?? [])
      .get(text)
      ?.push(index);
  }
  const places = new Map<number, number>();
  let last = -1;
  for (const [place, value] of after.entries()) {
    const candidates = indexes.get(JSON5.stringify(value)) ?? [];
    while ((candidates.at(-1) ?? Number.POSITIVE_INFINITY) <= last) candidates.pop();
    last = candidates.at(-1) ?? last;
    if (candidates.length > 0) places.set(last, place);
  }
  return places;
}

function nameOf({ name }: MemberNode): string {
  return name.type === "Identifier" ? name.name : name.value;
}

function itemOf({ loc }: Pick<MemberNode, "loc">, stays: boolean): Item {
  return { start: loc.start.offset, end: loc.end.offset, stays };
}

/** JSON5 allows these as bare keys, but the parser that finds positions does not. */
function isKeyword(name: string): boolean {
  return /^(null|true|false|Infinity|NaN)$/.test(name);
}

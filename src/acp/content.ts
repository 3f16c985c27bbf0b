// Between ACP's content blocks and the gateway's chat messages.
import { type ContentBlock, RequestError, type ToolKind } from "@agentclientprotocol/sdk";

export interface Attachment {
  readonly type: "image" | "file";
  readonly mimeType: string;
  readonly content: string;
}

const COMMAND = /^\/[\w-]+(\s|$)/;
/** How OpenClaw's own translator tells the model where the editor is. */
const DIRECTORY_NOTE = /^\[Working directory: .*\]\n\n/;

/** Text and text resources become one message; images and other bytes become attachments. */
export function chatInput(
  prompt: readonly ContentBlock[],
  cwd: string,
): { message: string; attachments: Attachment[] | undefined } {
  const texts: string[] = [];
  const attachments: Attachment[] = [];
  const attach = (mimeType: string, content: string) =>
    attachments.push({ type: mimeType.startsWith("image/") ? "image" : "file", mimeType, content });
  for (const block of prompt) {
    if (block.type === "text") texts.push(block.text);
    else if (block.type === "image") attach(block.mimeType, block.data);
    else if (block.type === "resource_link") texts.push(`[Resource link: ${block.uri}]`);
    else if (block.type !== "resource")
      throw RequestError.invalidParams(undefined, `${block.type} content is not supported`);
    else if ("text" in block.resource) texts.push(`[Resource: ${block.resource.uri}]\n${block.resource.text}`);
    else attach(block.resource.mimeType ?? "application/octet-stream", block.resource.blob);
  }
  const text = texts.join("\n");
  // The gateway sees a command only at the very start.
  const message = COMMAND.test(text) ? text : `[Working directory: ${cwd}]\n\n${text}`;
  return { message, attachments: attachments.length > 0 ? attachments : undefined };
}

/** A user's message as it was typed. */
export function withoutDirectory(text: string): string {
  return text.replace(DIRECTORY_NOTE, "");
}

/** The text, or the thinking, of a message or a tool's result, whose `content` is a string or a list of blocks. */
export function textOf(message: unknown, kind: "text" | "thinking" = "text"): string {
  const content = typeof message === "string" ? message : Object(message).content;
  if (!Array.isArray(content)) return kind === "text" && typeof content === "string" ? content : "";
  return content.map((block) => (block?.type === kind && typeof block[kind] === "string" ? block[kind] : "")).join("");
}

const TOOL_KINDS: readonly (readonly [RegExp, ToolKind])[] = [
  [/read/, "read"],
  [/write|edit|patch/, "edit"],
  [/delete|remove/, "delete"],
  [/search|find|grep/, "search"],
  [/exec|bash|process/, "execute"],
  [/fetch|http/, "fetch"],
];

export function toolKindOf(name: string): ToolKind {
  return TOOL_KINDS.find(([pattern]) => pattern.test(name))?.[1] ?? "other";
}

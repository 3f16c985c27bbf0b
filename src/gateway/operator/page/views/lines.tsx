import type { ActionResult } from "../state/actions.ts";

/** The sentences that the commands print. Those that are indented there are indented here. */
export function Lines({ lines }: { lines: readonly string[] }) {
  return (
    <div class="lines">
      {lines.map((line, index) => (
        <p key={index} class={line.startsWith(" ") ? "indented" : undefined}>
          {line.trim()}
        </p>
      ))}
    </div>
  );
}

export function Problem({ text }: { text: string | undefined }) {
  return text ? <OutcomeNote outcome={{ isSuccess: false, lines: [text] }} /> : null;
}

export function OutcomeNote({ outcome: { isSuccess, lines } }: { outcome: ActionResult }) {
  return (
    <div class={isSuccess ? "note success" : "note problem"} role={isSuccess ? "status" : "alert"} ref={bringIntoView}>
      <Lines lines={lines} />
    </div>
  );
}

/** In a dialog on a small screen, a note may come up below the fold. */
function bringIntoView(note: HTMLElement | null): void {
  if (note?.closest("dialog, form")) note.scrollIntoView({ block: "nearest" });
}

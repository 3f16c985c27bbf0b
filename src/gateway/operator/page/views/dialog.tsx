import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "./button.tsx";

interface Props {
  readonly title: string;
  readonly children: ComponentChildren;
  readonly class?: string;
  readonly onClose: () => void;
}

export function Dialog({ title, children, onClose, ...rest }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class={rest.class} aria-labelledby={titleId} onClose={onClose}>
      <div class="bar">
        {/* The focus starts here and not on a button, so that a second Enter does nothing. */}
        <h2 id={titleId} tabIndex={-1}>
          {title}
        </h2>
        <CloseButton text="Close" />
      </div>
      {children}
    </dialog>
  );
}

/** Lets the browser close the dialog, which hands the focus back to where it was. */
export function CloseButton({ text }: { text: string }) {
  return <Button onClick={({ target }) => (target as Element).closest("dialog")?.close()}>{text}</Button>;
}

/** For when the button that had the focus is about to go. */
export function focusDialogTitle(): void {
  document.activeElement?.closest("dialog")?.querySelector("h2")?.focus();
}

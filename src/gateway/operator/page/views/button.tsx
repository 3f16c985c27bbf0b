import type { ComponentChildren } from "preact";

interface Props {
  readonly children: ComponentChildren;
  readonly class?: string;
  /** The name for a screen reader, where the text alone does not say enough. */
  readonly label?: string;
  readonly isPressed?: boolean;
  readonly isDisabled?: boolean;
  /** Without one, it submits its form. */
  readonly onClick?: (event: MouseEvent) => void;
}

/** Disabled by ARIA only, because a button that is truly disabled drops the keyboard's focus. */
export function Button({ children, label, isPressed, isDisabled, onClick, ...rest }: Props) {
  return (
    <button
      type={onClick ? "button" : "submit"}
      class={rest.class}
      aria-label={label}
      aria-pressed={isPressed}
      aria-disabled={isDisabled}
      onClick={(event) => (isDisabled ? event.preventDefault() : onClick?.(event))}
    >
      {children}
    </button>
  );
}

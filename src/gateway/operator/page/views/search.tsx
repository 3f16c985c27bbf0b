import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { clientOf } from "../state/client.ts";
import { isTouchScreen } from "../state/context.ts";
import { LONGEST_SEARCH, type PlaceProps } from "../state/place.ts";
import { Button } from "./button.tsx";

/** A search goes through every table, so it waits for a pause in the typing. */
const PAUSE_MS = 150;

export function Search({ place, go }: PlaceProps) {
  const input = useRef<HTMLInputElement>(null);
  const [text, setText] = useState(place.search);
  const [isPartial, setPartial] = useState(false);
  useLayoutEffect(() => setText(place.search), [place.search]);
  useLayoutEffect(() => {
    // On a phone this would cover the page with a keyboard.
    if (!isTouchScreen()) input.current?.focus();
  }, []);
  useLayoutEffect(() => {
    setPartial(false);
    if (text === place.search) return;
    const timer = setTimeout(() => go({ search: text, page: 1 }), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);

  const submit = (event: Event) => {
    event.preventDefault();
    const client = clientOf(text);
    if (client) go({ client });
    else setPartial(text.trim() !== "");
  };

  return (
    <search>
      <form onSubmit={submit}>
        <input
          ref={input}
          type="search"
          aria-label="Search"
          placeholder="Search for an address"
          value={text}
          onInput={({ currentTarget }) => setText(currentTarget.value)}
          maxLength={LONGEST_SEARCH}
          autocapitalize="off"
          spellcheck={false}
        />
        <Button class="primary">Explain</Button>
      </form>
      <p class={isPartial ? "hint wrong" : "hint soft"} aria-live="polite">
        {isPartial ? "Explain needs a whole address, range or origin." : "Part of an address, a range or an origin."}
      </p>
    </search>
  );
}

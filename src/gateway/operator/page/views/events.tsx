import { useState } from "preact/hooks";
import { describeEvent, mayBeTheft } from "../../descriptions.ts";
import type { HistoryReport } from "../../reports.ts";
import { droppedLine } from "../../sentences.ts";
import { count, moment } from "../../wording.ts";
import { Button } from "./button.tsx";

const AT_FIRST = 6;

export function Events({ report: { events, droppedEvents } }: { report: HistoryReport }) {
  const { total, entries } = events;
  const [showsAll, setShowsAll] = useState(false);
  // A possible theft is what the owner most needs to see, so it is never folded away.
  const shown = entries
    .toReversed()
    .map((event) => ({ event, isUrgent: mayBeTheft(event) }))
    .filter(({ isUrgent }, index) => showsAll || isUrgent || index < AT_FIRST);
  return (
    <section aria-label="Events">
      <div class="bar">
        <h3>Events</h3>
        {entries.length > AT_FIRST && (
          <Button class="link" onClick={() => setShowsAll(!showsAll)}>
            {showsAll ? "Show fewer" : "Show more"}
          </Button>
        )}
      </div>
      {total === 0 && <p class="soft">None in this time.</p>}
      <ol class="events">
        {shown.map(({ event, isUrgent }, index) => (
          <li key={index} class={isUrgent ? "new-login" : undefined}>
            <time class="soft" dateTime={event.time}>
              {moment(event.time)}
            </time>
            {describeEvent(event).sentence}
          </li>
        ))}
      </ol>
      {total > shown.length && <p class="soft">{count(total - shown.length)} more are not shown.</p>}
      {droppedEvents > 0 && <p class="soft">{droppedLine(droppedEvents)}</p>}
    </section>
  );
}

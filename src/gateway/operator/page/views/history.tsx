import type { HistoryReport } from "../../reports.ts";
import { moment, plural } from "../../wording.ts";
import { useDashboard } from "../state/context.ts";
import type { PlaceProps, Span } from "../state/place.ts";
import { usePoll } from "../state/poll.ts";
import { useSteadyRows } from "../state/steady-rows.ts";
import { Button } from "./button.tsx";
import { Charts } from "./chart.tsx";
import { Events } from "./events.tsx";
import { CatchUpButton, Rows } from "./rows.tsx";

/** The gateway reads files for each report. */
const HISTORY_EVERY_MS = 30_000;
const WORST_SHOWN = 5;
const SPANS: readonly (readonly [Span, string])[] = [
  ["1h", "Hour"],
  ["24h", "Day"],
];

/** The history of one client, or with none of all. */
export function History({ client, place, go }: PlaceProps & { client?: string }) {
  const { revision } = useDashboard();
  const params = { since: place.span, client };
  const { answer, error } = usePoll<HistoryReport, typeof params>("history", params, HISTORY_EVERY_MS, revision);
  const isStale = error !== undefined || answer?.params.since !== place.span;
  return (
    <section class={`history${client ? "" : " card"}${isStale ? " stale" : ""}`} aria-label="History">
      <div class="bar">
        <h2>{client ? "History" : "History of all clients"}</h2>
        <nav class="tabs" aria-label="Span">
          {SPANS.map(([span, name]) => (
            <Button key={span} isPressed={span === place.span} onClick={() => go({ span })}>
              {name}
            </Button>
          ))}
        </nav>
      </div>
      {answer ? (
        <>
          <Charts report={answer.report} />
          {!client && <WorstClients worst={answer.report.worst} span={answer.params.since} />}
          <Events report={answer.report} />
        </>
      ) : (
        !error && <p class="empty soft">Loading…</p>
      )}
      {error && <p class="wrong">The history could not be updated. {error}</p>}
    </section>
  );
}

function WorstClients({ worst, span }: Pick<HistoryReport, "worst"> & { span: Span }) {
  const latest = worst.slice(0, WORST_SHOWN).map(({ client, failures, refusals, lastAt }) => ({
    id: client,
    client,
    detail: `${plural(failures, "failure")}, ${plural(refusals, "refusal")}`,
    value: `last ${moment(lastAt)}`,
  }));
  const { rows, ...catchUp } = useSteadyRows(latest, span);
  return (
    <section class="list" aria-label="Worst clients">
      <div class="bar">
        <h3>Worst clients</h3>
        <CatchUpButton {...catchUp} />
      </div>
      {latest.length + rows.length === 0 ? <p class="soft">None in this time.</p> : <Rows rows={rows} />}
    </section>
  );
}

// One client or range: why it is limited, what can be done about it, and its history.
import { useState } from "preact/hooks";
import type { AccessEntry, Explanation, Status } from "../../reports.ts";
import { explanationLines } from "../../sentences.ts";
import { plural } from "../../wording.ts";
import { type ActionResult, removing, unlocking } from "../state/actions.ts";
import { hasAddress, isNamedGroup, sizeOf } from "../state/client.ts";
import { useDashboard } from "../state/context.ts";
import type { PlaceProps } from "../state/place.ts";
import { type Poll, usePoll } from "../state/poll.ts";
import { AccessButton } from "./access-form.tsx";
import { ActionButton } from "./action-button.tsx";
import { Dialog, focusDialogTitle } from "./dialog.tsx";
import { History } from "./history.tsx";
import { Lines, OutcomeNote, Problem } from "./lines.tsx";

/** `explain` reads a day of history. */
const EXPLAIN_EVERY_MS = 5000;

interface Props {
  readonly client: string;
  readonly onSuccess: (outcome: ActionResult) => void;
}

export function ClientDialog({ place, go }: PlaceProps) {
  const { client } = place;
  const { revision } = useDashboard();
  const [last, setLast] = useState<{ outcome: ActionResult; revision: number }>();
  // The action's own refresh comes next. Any action after that may make its outcome untrue.
  const onSuccess = (outcome: ActionResult) => setLast({ outcome, revision: revision + 1 });
  const isWide = sizeOf(client) !== undefined || isNamedGroup(client);
  return (
    <Dialog class="wide" title={client} onClose={() => go({ client: "" })}>
      <div class="buttons">
        <ActionButton label={`Unlock ${client}`} prepare={() => unlocking(client)} onSuccess={onSuccess}>
          {isWide ? `Unlock ${sizeOf(client) ? "range" : "group"}…` : "Unlock"}
        </ActionButton>
        {hasAddress(client) && <AccessButton action="ban" client={client} />}
        {hasAddress(client) && <AccessButton action="allow" client={client} />}
      </div>
      {last?.revision === revision && <OutcomeNote outcome={last.outcome} />}
      <section class="explanation" aria-label="Explanation">
        {sizeOf(client) && <RangeCounts client={client} />}
        <ClientExplanation client={client} onSuccess={onSuccess} />
      </section>
      <History client={client} place={place} go={go} />
    </Dialog>
  );
}

/** Nothing from before the last action or from a gateway that has gone quiet, because either may be false by now. */
function freshReport<Report>({ answer, isCurrent, error }: Poll<Report, object>): Report | undefined {
  return isCurrent && !error ? answer?.report : undefined;
}

function Waiting({ error }: { error: string | undefined }) {
  return error ? <Problem text={error} /> : <p class="soft">Loading…</p>;
}

function RangeCounts({ client }: { client: string }) {
  const poll = usePoll<Status>("status", { limit: 1, search: client }, EXPLAIN_EVERY_MS, useDashboard().revision);
  const status = freshReport(poll);
  if (!status) return <Waiting error={poll.error} />;
  const { locks, bans, allowances } = status;
  const counts = `${plural(locks.total, "lock")}, ${plural(bans.total, "ban")} and ${plural(allowances.total, "allowance")}`;
  return <Lines lines={[`A range of ${sizeOf(client)}, with ${counts}.`]} />;
}

function ClientExplanation({ client, onSuccess }: Props) {
  const poll = usePoll<Explanation>("explain", { client }, EXPLAIN_EVERY_MS, useDashboard().revision);
  const report = freshReport(poll);
  if (!report) return <Waiting error={poll.error} />;
  const removal = (action: "unban" | "disallow", verb: string, entry: AccessEntry) => (
    <ActionButton
      key={`${action} ${entry.target} ${entry.source}`}
      label={`${verb} ${entry.target}`}
      prepare={() => removing(action, entry)}
      onSuccess={(outcome) => {
        focusDialogTitle();
        onSuccess(outcome);
      }}
    >
      {verb} {entry.target}
    </ActionButton>
  );
  return (
    <>
      <Lines lines={explanationLines(report)} />
      <div class="buttons">
        {report.ban && removal("unban", "Unban", report.ban)}
        {report.allowance && removal("disallow", "Disallow", report.allowance)}
      </div>
    </>
  );
}

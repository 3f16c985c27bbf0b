import { type ComponentChild, Fragment } from "preact";
import { useState } from "preact/hooks";
import type { Status } from "../../reports.ts";
import { Context, type DashboardContext } from "../state/context.ts";
import type { PlaceProps } from "../state/place.ts";
import { usePoll } from "../state/poll.ts";
import { ClientDialog } from "./client-dialog.tsx";
import { Footer } from "./footer.tsx";
import { Header } from "./header.tsx";
import { History } from "./history.tsx";
import { Lists, type StatusParams } from "./lists.tsx";
import { Search } from "./search.tsx";
import { Warnings } from "./warnings.tsx";

/** Times are shown as the gateway gave them and never counted down here, so they stop when it does. */
const STATUS_EVERY_MS = 2000;
const PAGE_SIZE = 20;

export function Dashboard({ place, go }: PlaceProps) {
  const [revision, setRevision] = useState(0);
  const [arrangement, setArrangement] = useState(0);
  const [dialog, setDialog] = useState<{ content: ComponentChild; revision: number }>();
  const params = { page: place.page, limit: PAGE_SIZE, search: place.search.trim() };
  const status = usePoll<Status, StatusParams>("status", params, STATUS_EVERY_MS, revision);
  const { answer, error } = status;

  const context: DashboardContext = {
    revision,
    refresh: () => setRevision((before) => before + 1),
    lookUp: (client) => go({ client }),
    openDialog: (content) => setDialog({ content, revision }),
    closeDialog: () => {
      // Whoever has changed something in a dialog expects to find it in the list.
      if (dialog?.revision !== revision) setArrangement(arrangement + 1);
      setDialog(undefined);
    },
  };

  return (
    <Context.Provider value={context}>
      <Header status={answer?.report} />
      <main class="dashboard">
        <Search place={place} go={go} />
        {answer ? (
          <Lists answer={answer} isStale={error !== undefined} arrangement={arrangement} place={place} go={go} />
        ) : (
          <p class="card empty soft">{error ?? "Loading…"}</p>
        )}
        <History place={place} go={go} />
      </main>
      {answer && <Footer status={answer.report} />}
      <Warnings status={status} />
      {place.client && <ClientDialog key={place.client} place={place} go={go} />}
      {dialog && <Fragment key={dialog.content}>{dialog.content}</Fragment>}
    </Context.Provider>
  );
}

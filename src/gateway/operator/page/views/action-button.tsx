import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { type ActionResult, failureOf, type PageAction } from "../state/actions.ts";
import { useBusy } from "../state/busy.ts";
import { useDashboard } from "../state/context.ts";
import { Button } from "./button.tsx";
import { CloseButton, Dialog, focusDialogTitle } from "./dialog.tsx";
import { Lines, OutcomeNote } from "./lines.tsx";

interface Props {
  readonly children: ComponentChildren;
  /** The action and whom it hits, such as `Unlock 203.0.113.5`. */
  readonly label: string;
  readonly isDisabled?: boolean;
  readonly prepare: () => PageAction | Promise<PageAction>;
  /** For an action that needed no confirmation. Whatever is not a success gets a dialog. */
  readonly onSuccess?: (outcome: ActionResult) => void;
}

export function ActionButton({ children, label, isDisabled, prepare, onSuccess }: Props) {
  const { refresh, openDialog } = useDashboard();
  const [isBusy, run] = useBusy();
  const act = async () => {
    const action = await prepare();
    if (action.confirmation) return openDialog(<ActionDialog title={label} action={action} />);
    const outcome = await action.run().catch(failureOf);
    refresh();
    if (outcome.isSuccess) onSuccess?.(outcome);
    else openDialog(<ActionDialog title={label} outcome={outcome} />);
  };
  const showUnprepared = ({ message }: Error) =>
    openDialog(<ActionDialog title={label} outcome={{ isSuccess: false, lines: [message, "Nothing was changed."] }} />);
  return (
    <Button label={label} isDisabled={isDisabled || isBusy} onClick={() => run(() => act().catch(showUnprepared))}>
      {children}
    </Button>
  );
}

/** Asks whether to go ahead with `action`, and then says how it went. With `outcome`, it only says so. */
function ActionDialog({ title, action, ...given }: { title: string; action?: PageAction; outcome?: ActionResult }) {
  const { refresh, closeDialog } = useDashboard();
  const [outcome, setOutcome] = useState(given.outcome);
  const [isBusy, run] = useBusy();
  const goAhead = async () => {
    const result = await action?.run().catch(failureOf);
    focusDialogTitle();
    setOutcome(result);
    refresh();
  };
  return (
    <Dialog title={title} onClose={closeDialog}>
      {outcome && <OutcomeNote outcome={outcome} />}
      {!outcome && action?.confirmation && (
        <>
          <Lines lines={action.confirmation.lines} />
          <div class="buttons">
            <CloseButton text="Cancel" />
            <Button class="danger" isDisabled={isBusy} onClick={() => run(goAhead)}>
              {action.confirmation.label}
            </Button>
          </div>
        </>
      )}
    </Dialog>
  );
}

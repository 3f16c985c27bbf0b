// The form that adds a ban or an allowance.
import { useState } from "preact/hooks";
import { type ActionResult, changeAccess, failureOf } from "../state/actions.ts";
import { useBusy } from "../state/busy.ts";
import { clientOf, sizeOf } from "../state/client.ts";
import { useDashboard } from "../state/context.ts";
import type { ApiError } from "../state/request.ts";
import { Button } from "./button.tsx";
import { CloseButton, Dialog, focusDialogTitle } from "./dialog.tsx";
import { OutcomeNote, Problem } from "./lines.tsx";

const WORDS = {
  ban: { verb: "Ban", effect: "A ban refuses every request, from paired devices too, and closes open connections." },
  allow: {
    verb: "Allow",
    effect: "An allowed client is never locked out for a wrong secret. A ban by hand wins if it is as narrow.",
  },
};
const TERMS = { "1h": "1 hour", "1d": "1 day", "7d": "7 days", "30d": "30 days", "": "For good" };

interface Props {
  readonly action: keyof typeof WORDS;
  readonly client: string;
}

export function AccessButton(props: Props) {
  const { openDialog } = useDashboard();
  return <Button onClick={() => openDialog(<AccessDialog {...props} />)}>{WORDS[props.action].verb}…</Button>;
}

function AccessDialog(props: Props) {
  const { closeDialog } = useDashboard();
  const [outcome, setOutcome] = useState<ActionResult>();
  return (
    <Dialog title={`${WORDS[props.action].verb} an address or a range`} onClose={closeDialog}>
      {outcome ? <OutcomeNote outcome={outcome} /> : <AccessForm {...props} onDone={setOutcome} />}
    </Dialog>
  );
}

function AccessForm({ action, client, onDone }: Props & { onDone(outcome: ActionResult): void }) {
  const { refresh } = useDashboard();
  const [text, setText] = useState(client);
  const [term, setTerm] = useState("1d");
  const [reason, setReason] = useState("");
  const [failure, setFailure] = useState<ActionResult>();
  const [warning, setWarning] = useState<{ text: string; isGateways: boolean }>();
  const [isBusy, run] = useBusy();
  const { verb, effect } = WORDS[action];
  const target = clientOf(text) ?? text.trim();
  const size = sizeOf(target);

  const send = async (confirm: boolean) => {
    setFailure(undefined);
    try {
      const outcome = await changeAccess(action, { client: target, for: term || undefined, reason, confirm });
      focusDialogTitle();
      onDone(outcome);
    } catch (error) {
      if ((error as ApiError).status === 409) setWarning({ text: (error as ApiError).message, isGateways: true });
      else setFailure(failureOf(error as ApiError));
    }
    refresh();
  };
  const submit = (event: Event) => {
    event.preventDefault();
    // The gateway asks only about some ranges, and the page about each that is to be banned.
    if (size && action === "ban")
      setWarning({ text: `${target} is ${size}, all of which would be refused.`, isGateways: false });
    else void run(() => send(false));
  };
  const edit = (value: string) => {
    setText(value);
    setWarning(undefined);
    setFailure(undefined);
  };

  return (
    <form class="fields" onSubmit={submit}>
      <p class="soft">{effect}</p>
      <label>
        Address or range
        <input
          value={text}
          onInput={({ currentTarget }) => edit(currentTarget.value)}
          placeholder="203.0.113.5 or 203.0.113.0/24"
          autocapitalize="off"
          spellcheck={false}
          autofocus={client === ""}
          required
        />
      </label>
      <label>
        How long
        <select value={term} onChange={({ currentTarget }) => setTerm(currentTarget.value)}>
          {Object.entries(TERMS).map(([value, name]) => (
            <option key={value} value={value}>
              {name}
            </option>
          ))}
        </select>
      </label>
      <label>
        Reason (optional)
        <input value={reason} onInput={({ currentTarget }) => setReason(currentTarget.value)} maxLength={200} />
      </label>
      <div class="buttons">
        <CloseButton text="Cancel" />
        <Button class="primary" isDisabled={isBusy || warning !== undefined}>
          {size && action === "allow" ? `${verb} ${size}` : verb}
        </Button>
      </div>
      {failure && <OutcomeNote outcome={failure} />}
      <Problem text={warning?.text} />
      {warning && (
        <div class="buttons">
          <Button class="danger" isDisabled={isBusy} onClick={() => run(() => send(warning.isGateways))}>
            Yes, {action} {size ?? target}
          </Button>
        </div>
      )}
    </form>
  );
}

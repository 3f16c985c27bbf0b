import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { duration, moment } from "../../wording.ts";
import { useBusy } from "../state/busy.ts";
import type { ApiError } from "../state/request.ts";
import { signIn } from "../state/session.ts";
import { Button } from "./button.tsx";
import { Title } from "./header.tsx";
import { Problem } from "./lines.tsx";

function problemOf({ status, message, retryAfterMs }: ApiError, secret: string): string {
  if (status === 401)
    return secret ? "That is not the operator's token, nor the gateway's secret." : "Enter the token.";
  if (status !== 429) return message;
  const until = moment(new Date(Date.now() + retryAfterMs).toISOString());
  return `Too many wrong attempts: locked for ${duration(retryAfterMs)}, until ${until}. To get in now, run "gatewarden open" on the server. Its link works during a lock.`;
}

export function SignIn({ notice }: { notice: string | undefined }) {
  const input = useRef<HTMLInputElement>(null);
  /** Each wrong secret costs an attempt, so it is not sent again until the field has been edited. */
  const isRefused = useRef(false);
  const [problem, setProblem] = useState(notice);
  const [isBusy, run] = useBusy();
  useLayoutEffect(() => input.current?.focus(), []);
  useLayoutEffect(() => setProblem(notice), [notice]);

  const submit = (event: Event) => {
    event.preventDefault();
    const secret = input.current?.value ?? "";
    if (isRefused.current) return;
    void run(() =>
      signIn(secret).catch((error: ApiError) => {
        setProblem(problemOf(error, secret));
        if (input.current?.value !== secret) return;
        isRefused.current = error.status === 401;
        input.current.select();
      }),
    );
  };
  const edit = () => {
    isRefused.current = false;
    setProblem(undefined);
  };

  return (
    <main class="sign-in">
      <Title />
      <form class="card fields" onSubmit={submit}>
        <label>
          Operator token
          <input ref={input} type="password" autocomplete="current-password" aria-describedby="hint" onInput={edit} />
        </label>
        <Button class="primary">{isBusy ? "Signing in…" : "Sign in"}</Button>
        <Problem text={problem} />
        <p id="hint" class="soft">
          It is the file <code>operator-token</code> in gatewarden's state directory. On the server itself, the
          gateway's token or password will do too. Or run <code>gatewarden open</code> on the server, for a link that
          signs you in.
        </p>
      </form>
    </main>
  );
}

import { useLayoutEffect, useState } from "preact/hooks";
import { call } from "./session.ts";

export interface Answer<Report, Params> {
  readonly report: Report;
  /** What was asked, which after a change is not yet what is being asked. */
  readonly params: Params;
  readonly receivedAt: Date;
}

export interface Poll<Report, Params> {
  /** The last answer that came. */
  readonly answer: Answer<Report, Params> | undefined;
  /** Whether that answer is to the present params, and was asked for after the last action. */
  readonly isCurrent: boolean;
  /** Why the last try failed, if it did. */
  readonly error: string | undefined;
}

/** Asks again and again, and at once when `params` or `revision` change. An answer that was overtaken is dropped. */
export function usePoll<Report, Params extends object = object>(
  route: string,
  params: Params,
  everyMs: number,
  revision: number,
): Poll<Report, Params> {
  const question = JSON.stringify([params, revision]);
  const [last, setLast] = useState<{ answer?: Answer<Report, Params>; question?: string; error?: string }>({});
  useLayoutEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let latest = 0;
    const stop = () => {
      clearTimeout(timer);
      return ++latest;
    };
    const ask = async () => {
      const turn = stop();
      const news = await call<Report>(route, params).then(
        (report) => ({ answer: { report, params, receivedAt: new Date() }, question, error: undefined }),
        (error: Error) => ({ error: error.message }),
      );
      if (turn !== latest) return;
      setLast((before) => ({ ...before, ...news }));
      timer = setTimeout(ask, everyMs);
    };
    // A hidden tab's timers are slowed, so what it shows on its return may be old.
    const askIfVisible = () => document.hidden || ask();
    document.addEventListener("visibilitychange", askIfVisible);
    void ask();
    return () => {
      stop();
      document.removeEventListener("visibilitychange", askIfVisible);
    };
  }, [question]);
  return { answer: last.answer, isCurrent: last.question === question, error: last.error };
}

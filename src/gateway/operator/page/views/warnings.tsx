import type { Status } from "../../reports.ts";
import { duration } from "../../wording.ts";
import type { Poll } from "../state/poll.ts";

function warningsOf({ answer, error }: Poll<Status, object>): string[] {
  if (!answer) return error ? [error] : [];
  if (error) return [error, `What you see is stale: it is from ${answer.receivedAt.toTimeString().slice(0, 8)}.`];
  const { store, upstream, restartInMs } = answer.report;
  return [
    ...(store === "redis (unavailable)" ? ["Redis is unavailable: this gateway is counting alone."] : []),
    ...(upstream?.reachable === false ? ["OpenClaw does not answer."] : []),
    ...(typeof restartInMs === "number" ? [`A restart is due in ${duration(restartInMs)}.`] : []),
  ];
}

/** Fixed to the window's edge, where it is always in sight and pushes no row aside. */
export function Warnings({ status }: { status: Poll<Status, object> }) {
  const warnings = warningsOf(status);
  return warnings.length === 0 ? null : (
    <p class="warnings note problem" role="alert">
      {warnings.join(" ")}
    </p>
  );
}

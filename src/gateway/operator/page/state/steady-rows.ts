import { useRef, useState } from "preact/hooks";

/** The pointer or the keyboard is on some list, or a dialog will hand the focus back. One list's length moves another. */
const IN_USE = ".list:hover li, .list li :focus-visible, dialog[open]";

export interface SteadyRow<Row> {
  readonly row: Row;
  /** It is no longer in the list, and stays only so that the others do not move. */
  readonly isGone: boolean;
}

/**
 * Keeps rows where they are while they are in use, and only updates their values. `view` names what is being listed:
 * when the operator changes that, the rows follow at once. `alwaysHold` is for a finger, which gives no warning.
 */
export function useSteadyRows<Row extends { readonly id: string }>(
  latest: readonly Row[],
  view: string,
  alwaysHold = false,
): { rows: readonly SteadyRow<Row>[]; isBehind: boolean; catchUp(): void } {
  const [catchUps, setCatchUps] = useState(0);
  const shown = useRef({ view, catchUps, rows: [] as readonly SteadyRow<Row>[] });
  const before = shown.current;
  const isInUse = (alwaysHold && before.rows.length > 0) || document.querySelector(IN_USE) !== null;
  const byId = new Map(latest.map((row) => [row.id, row]));
  const rows =
    isInUse && before.view === view && before.catchUps === catchUps
      ? before.rows.map(({ row }) => ({ row: byId.get(row.id) ?? row, isGone: !byId.has(row.id) }))
      : latest.map((row) => ({ row, isGone: false }));
  shown.current = { view, catchUps, rows };
  const isBehind = rows.length !== latest.length || rows.some(({ isGone }) => isGone);
  return { rows, isBehind, catchUp: () => setCatchUps(catchUps + 1) };
}

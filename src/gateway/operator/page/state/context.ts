import { type ComponentChild, createContext } from "preact";
import { useContext } from "preact/hooks";

/** What every part of the signed-in page can use. */
export interface DashboardContext {
  /** Goes up with each action, which makes every report be asked for again. */
  readonly revision: number;
  refresh(): void;
  lookUp(client: string): void;
  /** Shows a dialog over everything else. It outlasts the row that opened it. */
  openDialog(dialog: ComponentChild): void;
  closeDialog(): void;
}

export const Context = createContext<DashboardContext | undefined>(undefined);

export const useDashboard = () => useContext(Context) as DashboardContext;

export const isTouchScreen = () => matchMedia("(hover: none)").matches;

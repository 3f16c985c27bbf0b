import { useRef, useState } from "preact/hooks";

/** Runs one task at a time, and drops any that is asked for meanwhile: a second Enter or click does nothing. */
export function useBusy(): [boolean, (task: () => Promise<void>) => Promise<void>] {
  // State alone would lag a render behind.
  const isRunning = useRef(false);
  const [isBusy, setBusy] = useState(false);
  const run = async (task: () => Promise<void>) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    await task().finally(() => {
      isRunning.current = false;
      setBusy(false);
    });
  };
  return [isBusy, run];
}

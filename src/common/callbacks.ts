/**
 * Wraps a host's callback, which is often called from a timer where nothing could catch its error.
 * What it throws or rejects with goes to `report`; by default the first such error becomes a process warning.
 */
export function neverThrowing<Args extends unknown[]>(
  name: string,
  callback: (...args: Args) => unknown,
  report?: (error: unknown) => void,
): (...args: Args) => void {
  if (typeof callback !== "function") throw new TypeError(`${name} must be a function`);
  let hasWarned = false;
  const warnOnce = (error: unknown) => {
    if (!hasWarned)
      process.emitWarning(`${name} failed: ${error instanceof Error ? error.stack : "it threw"}`, "gatewarden");
    hasWarned = true;
  };
  const onError = report ?? warnOnce;
  return (...args) => {
    try {
      const result = callback(...args);
      if (result instanceof Promise) result.catch(onError);
    } catch (error) {
      onError(error);
    }
  };
}

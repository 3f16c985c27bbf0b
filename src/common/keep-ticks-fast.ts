import { createHook } from "node:async_hooks";

const kept: object[] = [];

/**
 * After a full collection that finds no tick alive, `process.nextTick` stays on a slow path of V8's for good. Each HTTP
 * request makes several, so on Node 20 that adds about a tenth to a refusal. One tick that is kept prevents it.
 */
export function keepTicksFast(): void {
  const hook = createHook({ init: (_id, _type, _trigger, tick) => kept.push(tick) }).enable();
  process.nextTick(() => {});
  hook.disable();
}

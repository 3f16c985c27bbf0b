/** A value or a promise of one. Memory answers at once; Redis and slow verifiers answer later. */
export type Eventually<T> = T | Promise<T>;

/** Like `await`, but an answer that is already here costs no promise and no turn of the event loop. */
export function andThen<T, U>(value: Eventually<T>, next: (value: T) => Eventually<U>): Eventually<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

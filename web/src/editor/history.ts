/** Undo and redo over immutable values. */

export interface History<T> {
  past: readonly T[];
  present: T;
  future: readonly T[];
  /** The name of the last change. More changes of that name, such as typing, join its step. */
  burst?: string;
}

export const started = <T>(present: T, past: T[] = []): History<T> => ({
  past,
  present,
  future: [],
});

export function changed<T>(history: History<T>, present: T, burst?: string): History<T> {
  const joins = burst !== undefined && burst === history.burst;
  const past = joins ? history.past : [...history.past, history.present];
  return { past, present, future: [], burst };
}

export function undone<T>(history: History<T>): History<T> {
  const present = history.past.at(-1);
  if (present === undefined) return history;
  return { past: history.past.slice(0, -1), present, future: [history.present, ...history.future] };
}

export function redone<T>(history: History<T>): History<T> {
  const [present, ...future] = history.future;
  if (present === undefined) return history;
  return { past: [...history.past, history.present], present, future };
}

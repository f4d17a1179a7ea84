/** What a reviewer's hands have done: how long they worked, and when they last pressed anything. */

// A longer silence counts as this long, since the person may have left.
const LONGEST_PAUSE_MS = 30_000;
/** A press this soon after an item appears was meant for the item before it. */
export const GLANCE_MS = 300;

let spent = 0;
let last = performance.now();
let press = { at: 0, isRepeat: false };

function tick() {
  const now = performance.now();
  spent += Math.min(now - last, LONGEST_PAUSE_MS);
  last = now;
}

if (typeof window !== "undefined") {
  const options = { capture: true, passive: true };
  for (const type of ["keydown", "pointerdown", "pointermove", "wheel"]) {
    addEventListener(type, tick, options);
  }
  // An event's own time is when it was pressed, however late a busy page hears of it.
  const note = ({ timeStamp }: Event, isRepeat: boolean) => {
    press = { at: timeStamp, isRepeat };
  };
  addEventListener("keydown", (event) => note(event, event.repeat || event.isComposing), options);
  addEventListener("click", (event) => event.detail && note(event, event.detail > 1), options);
}

/** The seconds of attention since the last call. */
export function lap(): number {
  tick();
  const seconds = spent / 1000;
  spent = 0;
  return Math.min(seconds, 86_400);
}

/** Whether the latest press was one of its own, made after a look at what appeared at this time. */
export const isDeliberate = (shownAt: number) => !press.isRepeat && press.at >= shownAt + GLANCE_MS;

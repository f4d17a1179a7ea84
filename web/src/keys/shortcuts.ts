import { useLayoutEffect, useRef } from "react";
import { namesOf } from "./names";

export type Shortcut = {
  /** Names as `namesOf` gives them: `a`, `Shift+a`, `Ctrl+z`, `1`, `Enter`, `Space`, `?`. */
  keys: string | readonly string[];
  run: (key: string, event: KeyboardEvent) => void;
  /** What it does, for the help dialog. Without one it isn't listed. */
  label?: string;
  /** What the help shows in place of the keys, such as `1–9`. */
  shown?: string;
  /** Whether holding the key runs it again. Never set this on one that answers. */
  repeats?: boolean;
  disabled?: boolean;
};

type Scope = { title: string; shortcuts: readonly Shortcut[] };

const scopes: { current: Scope }[] = [];
const FIELDS =
  "input:not([type=checkbox], [type=radio], [type=button]), textarea, select, [contenteditable]";
const OVERLAYS = "[role=dialog], [role=menu], [role=listbox]:not([aria-multiselectable])";
const CONTROLS = "button, a[href], summary, input";

/** The shortcuts that are on, under their titles. */
export const activeScopes = (): Scope[] => scopes.map((scope) => scope.current);

/** Binds keys while the component is shown. Of two that bind one key, the later mounted wins. */
export function useShortcuts(title: string, shortcuts: readonly Shortcut[], enabled = true) {
  const scope = useRef<Scope>({ title, shortcuts });
  useLayoutEffect(() => {
    scope.current = { title, shortcuts };
  });
  useLayoutEffect(() => {
    if (!enabled) return;
    scopes.unshift(scope);
    // Adding the same listener again does nothing.
    addEventListener("keydown", dispatch);
    return () => void scopes.splice(scopes.indexOf(scope), 1);
  }, [enabled]);
}

function belongsToPage(event: KeyboardEvent): boolean {
  // Safari ends a composition before its last key, which only the key code gives away.
  if (event.defaultPrevented || event.isComposing || event.keyCode === 229) return false;
  if (!(event.target instanceof Element)) return true;
  if (event.target.closest(`${FIELDS}, ${OVERLAYS}`)) return false;
  if (document.querySelector("[aria-modal=true]")) return false;
  // Enter and Space press a control that was reached by keyboard, but not one that was clicked.
  const presses = event.key === "Enter" || event.key === " ";
  return !(presses && event.target.closest(CONTROLS) && event.target !== clicked);
}

let clicked: Element | null = null;
if (typeof document !== "undefined") {
  document.addEventListener("pointerdown", ({ target }) => {
    clicked = target instanceof Element ? target.closest(CONTROLS) : null;
  });
  document.addEventListener("focusin", ({ target }) => {
    if (target !== clicked) clicked = null;
  });
}

function dispatch(event: KeyboardEvent) {
  if (!belongsToPage(event)) return;
  const shortcuts = activeScopes().flatMap((scope) => scope.shortcuts);
  for (const name of namesOf(event)) {
    const found = shortcuts.find(({ keys, disabled }) => !disabled && [keys].flat().includes(name));
    if (!found) continue;
    event.preventDefault();
    if (!event.repeat || found.repeats) found.run(name, event);
    return;
  }
}

type Press = Pick<KeyboardEvent, "key" | "code" | "ctrlKey" | "metaKey" | "altKey" | "shiftKey">;

const SIGNS: Record<string, string> = {
  Backquote: "`",
  Backslash: "\\",
  BracketLeft: "[",
  BracketRight: "]",
  Comma: ",",
  Equal: "=",
  Minus: "-",
  Period: ".",
  Quote: "'",
  Semicolon: ";",
  Slash: "/",
};

/**
 * The names that a key press goes by, best first: `a`, `Shift+a`, `Ctrl+z`, `1`, `?`, `Space`.
 *
 * A Latin letter is the one printed on the key. Any other script's letter goes by its position, as
 * do digits, for which some layouts need Shift.
 */
export function namesOf(press: Press): string[] {
  const held = `${press.ctrlKey || press.metaKey ? "Ctrl+" : ""}${press.altKey ? "Alt+" : ""}`;
  const shifted = (key: string) => `${held}${press.shiftKey ? "Shift+" : ""}${key}`;
  const { key, code } = press;
  if (key === " ") return [shifted("Space")];
  if (/^[a-z]$/i.test(key)) return [shifted(key.toLowerCase())];
  if (key.length > 1 && key !== "Dead") return [shifted(key)];
  const typed = /^[!-~]$/.test(key) ? [held + key] : [];
  const digit = /^Digit(\d)$/.exec(code)?.[1];
  if (digit) return [shifted(digit), ...typed];
  if (code === "Slash") return [...typed, `${held}${press.shiftKey ? "?" : "/"}`];
  if (typed.length) return typed;
  const placed = /^Key([A-Z])$/.exec(code)?.[1]?.toLowerCase() ?? SIGNS[code];
  return placed ? [shifted(placed)] : [];
}

const SHOWN: Record<string, string> = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
};

/** The keys to press for a name, as a keyboard shows them. */
export const capsOf = (name: string): string[] =>
  name.split(/\+(?=.)/).map((part) => SHOWN[part] ?? (part.length > 1 ? part : part.toUpperCase()));

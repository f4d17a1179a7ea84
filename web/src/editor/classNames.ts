/** Class names: finding them, giving them digits, and shortening them. */

export const DIGITS = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "0"];

// Unicode gives these letters no decomposition, yet people type them without their stroke.
const PLAIN: Record<string, string> = {
  ß: "ss",
  æ: "ae",
  œ: "oe",
  ø: "o",
  ł: "l",
  đ: "d",
  ı: "i",
  ς: "σ",
};

/** A text without case or accents, and with one space for each run of separators. */
export const folded = (text: string) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[ßæœøłđıς]/g, (letter) => PLAIN[letter] ?? letter)
    .replace(/[\s_-]+/g, " ")
    .trim();

/** A search of class names. It gives those that hold every typed word, best first. */
export function classSearch(classes: readonly string[]): (typed: string) => string[] {
  const entries = classes.map((name) => ({ name, plain: folded(name) }));
  return (typed) => {
    const query = folded(typed);
    if (!query) return classes.filter((name) => name.includes(typed.trim()));
    const words = query.split(" ");
    const rank = ({ name, plain }: (typeof entries)[number]) =>
      [
        name === typed.trim(),
        plain === query,
        plain.startsWith(query),
        plain.includes(` ${query}`),
        true,
      ].indexOf(true);
    return entries
      .filter(({ plain }) => words.every((word) => plain.includes(word)))
      .map((entry) => ({ name: entry.name, rank: rank(entry) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ name }) => name);
  };
}

/** The digit of each class that has one. If every class is named by a digit, that is its key. */
export function classDigits(classes: readonly string[]): Map<string, string> {
  const own = classes.every((name) => DIGITS.includes(name));
  return new Map(classes.slice(0, 10).map((name, at) => [name, own ? name : (DIGITS[at] ?? "")]));
}

/** Each name in about `most` characters, keeping the part that tells it from the others. */
export function shortNames(classes: readonly string[], most = 24): Map<string, string> {
  const sorted = [...classes].sort().map((name) => Array.from(name));
  const shared = (a: string[], b: string[] = []) => {
    const at = a.findIndex((letter, place) => letter !== b[place]);
    return at < 0 ? a.length : at;
  };
  const cut = (letters: string[], room: number) =>
    letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : letters.join("");
  const short = sorted.map((name, at) => {
    const differs = Math.max(shared(name, sorted[at - 1]), shared(name, sorted[at + 1]));
    if (name.length <= most || differs < most - 4) return cut(name, most);
    const [head, tail] = [Math.floor(most / 3), most - Math.floor(most / 3)];
    return cut(name, head) + cut(name.slice(Math.min(differs - 4, name.length - tail)), tail);
  });
  const uses = new Map<string, number>();
  for (const name of short) uses.set(name, (uses.get(name) ?? 0) + 1);
  return new Map(
    sorted.map((letters, at) => {
      const [name, brief = ""] = [letters.join(""), short[at]];
      return [name, uses.get(brief) === 1 ? brief : name];
    }),
  );
}

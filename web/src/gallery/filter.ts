// Reads and edits a filter as a list of conditions joined by `and`, so that the sidebar and the
// search bar share one expression. The server alone decides what a filter means.

import type { Schemas } from "../api/client";
import { classSearch } from "../editor/classNames";

export type Field = Schemas["FieldInfo"];
/** Values as the server's counts spell them: null is a missing one, and a flag is "true" or "false". */
export type Values = (string | null)[];
export type Range = [number | null, number | null];
type Token = { text: string; start: number; end: number; type: "word" | "quoted" | "sign" };
type Condition = { field: string } & ({ values: Values } | { range: Range; strict: boolean });

const WORD = /^[^\s()[\],=<>!"'“”]+$/;
const TOKENS =
  /("(?:[^"]|"")*"?|'(?:[^']|'')*'?|“[^”]*”?)|(<=|>=|!=|<>|==|[()[\],=<>!”])|[^\s()[\],=<>!"'“”]+/g;
const KEYWORDS = ["and", "or", "not", "in", "contains", "has", "none"];
const OPERATORS = ["=", "==", "!=", "<>", "<", "<=", ">", ">="];
const MOST_COMPLETIONS = 8;

function tokensOf(text: string): Token[] {
  return [...text.matchAll(TOKENS)].map((match) => ({
    text: match[0],
    start: match.index,
    end: match.index + match[0].length,
    type: match[1] ? "quoted" : match[2] ? "sign" : "word",
  }));
}

const is = (token: Token | undefined, ...words: string[]) =>
  token !== undefined && words.includes(token.text.toLowerCase());

function textOf({ text, type }: Token): string {
  if (type !== "quoted") return text;
  const quote = text[0] as string;
  const isClosed = text.length > 1 && text.endsWith(quote === "“" ? "”" : quote);
  return text.slice(1, isClosed ? -1 : undefined).replaceAll(quote + quote, quote);
}

/** A value as a filter spells it: in quotes, unless it is a plain word. */
export function spelled(value: string | null): string {
  if (value === null) return "none";
  const isPlain = WORD.test(value) && !KEYWORDS.includes(value.toLowerCase());
  return isPlain ? value : `"${value.replaceAll('"', '""')}"`;
}

function outermost(text: string, word: string): Token[] {
  let depth = 0;
  return tokensOf(text).filter((token) => {
    depth += Number(is(token, "(", "[")) - Number(is(token, ")", "]"));
    return depth === 0 && is(token, word);
  });
}

/** The parts of a filter that must all hold. */
export function clausesOf(filter: string): string[] {
  const cuts = outermost(filter, "or").length ? [] : outermost(filter, "and");
  const starts = [0, ...cuts.map((cut) => cut.end)];
  return starts.map((start, at) => filter.slice(start, cuts[at]?.start).trim()).filter(Boolean);
}

/** The filter in which all of these hold. */
export function allOf(clauses: string[]): string {
  const given = [...new Set(clauses.filter(Boolean))];
  const needsBrackets = (one: string) => given.length > 1 && outermost(one, "or").length > 0;
  return given.map((one) => (needsBrackets(one) ? `(${one})` : one)).join(" and ");
}

function conditionOf(clause: string): Condition | null {
  const [first, second, ...rest] = tokensOf(clause);
  if (!first || first.type === "sign") return null;
  const field = first.text;
  if (!second) return { field, values: ["true"] };
  if (is(first, "not")) return rest.length ? null : { field: second.text, values: ["false"] };
  const meant = (token: Token) => (is(token, "none") ? null : textOf(token));
  if (is(second, "in") && is(rest.at(-1), ")", "]")) {
    return { field, values: rest.filter((token) => token.type !== "sign").map(meant) };
  }
  const [value] = rest;
  if (!value || rest.length > 1) return null;
  if (is(second, "=", "==")) return { field, values: [meant(value)] };
  const bound = Number(value.text);
  if (!is(second, "<", "<=", ">", ">=") || !Number.isFinite(bound)) return null;
  const range: Range = second.text.startsWith(">") ? [bound, null] : [null, bound];
  return { field, range, strict: second.text.length === 1 };
}

/** The field and values that a clause chooses, if it does no more than that. */
export function choiceOf(clause: string): { field: string; values: Values } | null {
  const condition = conditionOf(clause);
  return condition && "values" in condition ? condition : null;
}

/** The values of a field that a filter chooses. */
export const valuesOf = (filter: string, field: string): Values =>
  clausesOf(filter)
    .map(choiceOf)
    .find((choice) => choice?.field === field)?.values ?? [];

/** The least and greatest value that a filter allows a field. */
export function rangeOf(filter: string, field: string): Range {
  let range: Range = [null, null];
  for (const one of clausesOf(filter).map(conditionOf)) {
    if (one?.field === field && "range" in one) {
      range = [one.range[0] ?? range[0], one.range[1] ?? range[1]];
    }
  }
  return range;
}

function replaced(filter: string, field: string, clauses: string[]): string {
  const all = clausesOf(filter);
  const isOwn = (clause: string) => conditionOf(clause)?.field === field;
  const others = all.filter((clause) => !isOwn(clause));
  const place = all.findIndex(isOwn);
  return allOf(others.toSpliced(place < 0 ? others.length : place, 0, ...clauses));
}

/** The filter with a field's own conditions replaced by a choice of these values. */
export function withValues(filter: string, field: Field, values: Values): string {
  const { name, type } = field;
  const [first] = values;
  if (first === undefined) return replaced(filter, name, []);
  if (values.length > 1)
    return replaced(filter, name, [`${name} in (${values.map(spelled).join(", ")})`]);
  if (type === "flag" && first)
    return replaced(filter, name, [first === "true" ? name : `not ${name}`]);
  return replaced(filter, name, [`${name} = ${spelled(first)}`]);
}

/** The filter with a field's own conditions replaced by this range. */
export const withRange = (filter: string, field: string, [low, high]: Range) =>
  replaced(filter, field, [
    low === null ? "" : `${field} >= ${low}`,
    high === null ? "" : `${field} <= ${high}`,
  ]);

/** A filter split up for counting: a field's own choice or range doesn't narrow its counts. */
export function forCounts(filter: string, fields: Field[]) {
  const facets: Record<string, Values> = {};
  const ranges: Record<string, Range> = {};
  const rest = clausesOf(filter).filter((clause) => {
    const condition = conditionOf(clause);
    const type = fields.find(({ name }) => name === condition?.field)?.type;
    if (!condition || !type) return true;
    const { field } = condition;
    if ("values" in condition) {
      if (Object.hasOwn(facets, field) || type === "text" || type === "number") return true;
      facets[field] = condition.values;
      return false;
    }
    const [low, high] = ranges[field] ?? [null, null];
    const isSet = condition.range[0] === null ? high !== null : low !== null;
    if (condition.strict || isSet) return true;
    ranges[field] = [condition.range[0] ?? low, condition.range[1] ?? high];
    return false;
  });
  return { where: allOf(rest), facets, ranges };
}

/** Whether typed text is meant as a filter, and not as a phrase or a file's name. */
export function isFilter(text: string, fields: Field[]): boolean {
  const tokens = tokensOf(text);
  // An apostrophe would otherwise hide the rest of the text in quotes.
  if (tokens.some((token) => is(token, ...OPERATORS))) return true;
  const [first, second, third] = tokens.filter((token) => !is(token, "not", "has", "("));
  const field = fields.find(({ name }) => name.toLowerCase() === first?.text.toLowerCase());
  if (field?.type === "flag") return !second || is(second, "and", "or", ")");
  if (!field) return false;
  return is(second, "contains") || (is(second, "in") && (!third || /\bin\s*[([]/i.test(text)));
}

export type Completion = {
  /** The whole text once it is chosen. */
  text: string;
  label: string;
  help?: string;
  /** Whether the text is then a whole filter. */
  ends: boolean;
};

const COMPARISONS: Record<Field["type"], string[]> = {
  choice: ["=", "!=", "in ("],
  number: ["<", ">", "=", "<=", ">="],
  text: ["contains", "=", "!="],
  flag: ["and", "or"],
};

const matching = (names: readonly string[], typed: string) => classSearch(names)(typed);

/** What may come at the end of typed text: a field, a comparison, a value, or `and`. */
export function completionsOf(text: string, fields: Field[]): Completion[] {
  const before = tokensOf(text);
  const isTyping = before.at(-1)?.end === text.length && before.at(-1)?.type !== "sign";
  const last = isTyping ? before.pop() : undefined;
  const typed = last ? textOf(last) : "";
  const stem = text.slice(0, last?.start).replace(/[^\s([]$/, "$& ");
  const named = (token?: Token) => fields.find(({ name }) => name === token?.text);
  const offer = (label: string, ends: boolean, help?: string): Completion => {
    const space = ends || label.endsWith("(") ? "" : " ";
    return { text: stem + label + space, label, help, ends };
  };
  const previous = before.at(-1);
  const list = before.findLastIndex((token) => is(token, "in"));
  const inList = list > 0 && !before.slice(list).some((token) => is(token, ")", "]"));
  let found: Completion[] = [];
  if (inList || is(previous, ...OPERATORS)) {
    const field = named(before.slice(0, inList ? list : -1).findLast((token) => !is(token, "not")));
    const isOpen = !inList || is(previous, "(", "[", ",");
    const isWhole =
      before.filter((t) => is(t, "(")).length === before.filter((t) => is(t, ")")).length;
    found = matching(isOpen ? (field?.values ?? []) : [], typed).map((value) =>
      offer(spelled(value), !inList && isWhole),
    );
  } else if (!previous || is(previous, "and", "or", "not", "(")) {
    const names = fields.map(({ name }) => name);
    found = matching(names, typed).map((name) => {
      const field = fields.find((one) => one.name === name) as Field;
      return offer(name, field.type === "flag", field.help);
    });
  } else if (isFilter(text, fields) || (before.length === 1 && named(previous))) {
    const field = is(before.at(-2), ...OPERATORS, "contains") ? undefined : named(previous);
    const next = is(previous, "contains") ? [] : COMPARISONS[field?.type ?? "flag"];
    found = matching(next, typed).map((word) => offer(word, false));
  }
  if (text.trim() && !isFilter(text, fields)) {
    const classes = matching(fields.find(({ name }) => name === "class")?.values ?? [], text);
    const labels = classes.slice(0, MOST_COMPLETIONS / 2).map((name) => `class = ${spelled(name)}`);
    found.unshift(...labels.map((label) => ({ text: label, label, ends: true })));
  }
  return text ? found.slice(0, MOST_COMPLETIONS) : found;
}

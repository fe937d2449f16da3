// Finds and marks a missed text, by the rules that its measure looked for it with.

const NAME_LETTER = String.raw`[\p{L}\p{N}_.\/\-]`;
const MOST_MARKS = 500;

/** A long pattern would be too much for the browser, and the start of such a text tells it well enough. */
const patternOf = (text) =>
  cut(text, 1000).trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("\\s+");

function expressionFor({ measure, text, clues }) {
  const pattern = (clues ?? [text]).map(patternOf).filter(Boolean).join("|");
  if (!pattern) return null;
  if (measure === "names_missed") {
    return new RegExp(`${pattern}(?<=(?<!${NAME_LETTER})-*${pattern})(?=-*\\.*(?!${NAME_LETTER}))`, "gu");
  }
  if (measure === "values_missed") return new RegExp(`(?<!\\w)${pattern}(?!\\w)`, "gu");
  return new RegExp(pattern, measure === "facts_kept" ? "giu" : "gu");
}

function seeker(expression) {
  const found = new Map();
  const firstIn = ({ text, textIndex }) => {
    if (!found.has(textIndex)) found.set(textIndex, expression ? text.search(expression) : -1);
    return found.get(textIndex);
  };
  return {
    isSet: expression !== null,
    firstIn,
    isIn: (message) => firstIn(message) >= 0,
    /** The part of a text from `start` to `end`, as strings and marks. */
    marked(text, start = 0, end = text.length) {
      const parts = [];
      for (const { 0: match, index } of expression ? text.matchAll(expression) : []) {
        if (index >= end || parts.length >= 2 * MOST_MARKS) break;
        const [from, to] = [Math.max(index, start), Math.min(index + match.length, end)];
        if (to <= start) continue;
        parts.push(text.slice(start, from), el("mark", {}, text.slice(from, to)));
        start = to;
      }
      return [...parts, text.slice(start, end)];
    },
  };
}

/** What to mark for a check. With no check, nothing is. */
const soughtFor = (check) => (check ? (check.sought ??= seeker(expressionFor(check))) : seeker(null));

/** What to mark for the words of a search. */
const soughtWords = (words) => seeker(words.length ? new RegExp(words.map(patternOf).join("|"), "giu") : null);

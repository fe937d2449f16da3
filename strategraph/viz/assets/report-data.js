// The comparison, in the forms that the sections need.

const report = pageData();

const isControl = (row) => row.standing === "control";
const variants = report.results.filter((row) => !isControl(row));
const controls = report.results.filter(isControl);
const variantNames = report.results.map((row) => row.variant);
const runNames = [...new Set(report.runs.map((row) => row.run))];
const windows = [...new Set(report.results.map((row) => row.window))].sort((a, b) => a - b);
const totalOf = new Map(report.results.map((row) => [row.variant, row]));
const rowsOf = Map.groupBy(report.runs, (row) => row.variant);
const rowOf = (variant, run) => rowsOf.get(variant).find((row) => row.run === run);

/** A user names their own measures, so a key may be one that every object has. */
const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : null);
const scoreOf = (row, key) => own(row.scores, key);
const listed = (words) => new Intl.ListFormat("en-GB").format(words);
const standingText = (row) => (row.beaten_by === null ? row.standing : `${row.standing} by ${row.beaten_by}`);
/** Each window has controls of its own, so in a sweep no one of them can be named. */
const doubtText = (control) => (windows.length > 1 ? "At each window, a control" : `The control “${control}”`) +
  " does as well as every variant that fits";

const withHeading = (measure) =>
  Object.assign(measure, { heading: measure.title.replace(/^./u, (first) => first.toUpperCase()) });
const kindOf = (measure, kind) => withHeading({ key: `${measure.key}/${kind}`, title: `${measure.title}: ${kind}` });
/** The measures, and then each kind of probe as one. */
const everyMeasure = [
  ...report.measures.map(withHeading),
  ...report.measures.flatMap((measure) => measure.kinds.map((kind) => kindOf(measure, kind))),
];

/** The most telling variants first. One that only repeats another's figures comes after the others. */
const ranked = (() => {
  const rank = (row) => (row.variant === report.reference ? 0 : row.on_frontier ? 1 : row.compressions ? 2 : 3);
  const rows = [...variants].sort((a, b) => rank(a) - rank(b));
  const repeats = (row, i) =>
    rows.slice(0, i).some((other) => other.cost === row.cost && other.total_tokens === row.total_tokens);
  return [...rows.filter((row, i) => !repeats(row, i)), ...rows.filter(repeats), ...controls];
})();

// The variants that matter most get the colours that are easiest to tell apart.
const isPlain = (row) => row.compressions === 0 && row.cost_ratio === 1;
const styleOf = new Map([
  ...ranked.filter((row) => !isPlain(row)).map((row, i) => [row.variant, seriesStyle(i)]),
  ...ranked.filter(isPlain).map((row) => [row.variant, { "--series": "var(--series-neutral)", "--dash": "none" }]),
]);

const texts = [];

/** Its `source` is the same in every variant that has this message, even if one of them rewrote it. */
function messageAt(index) {
  const [handle, role, textIndex, source] = report.messages[index];
  const text = (texts[textIndex] ??= report.texts[textIndex].map((line) => report.lines[line]).join("\n"));
  return { handle, role, text, textIndex, source };
}

/** The messages of a request, or null if the replay stopped before that turn. */
function requestAt(row, turn) {
  if (turn >= row.requests.length) return null;
  const indexes = [];
  for (const [shared, ...added] of row.requests.slice(0, turn + 1)) indexes.splice(shared, Infinity, ...added);
  return indexes.map(messageAt);
}

const checks = report.checks.map(([measure, text, score, kind, expected, answer, clues]) =>
  ({ measure, text, score, kind, expected, answer, clues }));
const misses = report.runs.flatMap((row) => row.misses.map(([turn, check]) => ({ row, turn, check: checks[check] })))
  .map((miss, number) => Object.assign(miss, { number }));

// The figures of each variant and control, its probes by kind, and the paired differences.

const COSTS = [
  { key: "dollars", title: "Money", format: formatDollars },
  { key: "peak_tokens", title: "Peak tokens" },
  { key: "total_tokens", title: "Total tokens", format: formatCompact },
  { key: "compressions", title: "Compres\xadsions" },
  { key: "fallbacks", title: "Fall\xadbacks", warns: true },
  { key: "overflows", title: "Over\xadflows", warns: true },
];
const MEANINGS = new Map(Object.entries({
  probes: "is the share of questions about the run that a model answered rightly from the request alone. " +
    "A partly right answer counts half.",
  probes_with_recall: "is the same, once the model may also read removed messages back.",
  facts_kept: "is the share of the listed facts that a run's last request showed.",
  names_missed: "is the share of the paths and identifiers that a call took from earlier in the run " +
    "which its request no longer showed.",
  lines_missed: "is that share for the lines of a call's longer arguments, such as code to replace.",
  values_missed: "is that share for a call's short arguments, such as an id.",
  words_missed: "is the share of the user's sentences, after the task, that went out of view.",
}));

const scrolling = (label, ...children) =>
  el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, el("table", {}, children));
const heading = (text, attributes = {}) => el("th", { scope: "col", ...attributes }, text);
const variantLabel = (name) =>
  el("span", { class: "variant" }, swatch(styleOf.get(name)), el("span", { class: "name" }, name));

function tableRow(row, ...cells) {
  const isBest = row.variant === report.best;
  return el("tr", { class: isBest ? "best" : isControl(row) && "control" },
    el("th", { scope: "row" }, variantLabel(row.variant)), cells);
}

/** A score leads to its misses. */
function scoreCell(row, { key, title }) {
  const [score, control] = [scoreOf(row, key), own(row.flagged, key)];
  if (score === null) return el("td", { class: "muted" }, "–");
  const doubt = control !== null && `The control “${control}” does as well`;
  return el("td", { class: doubt ? "score flagged" : report.ranked_on.includes(key) ? "score key" : "score" },
    doubt && el("span", { class: "flag", role: "img", title: doubt, "aria-label": doubt }, "?"),
    el("button", { type: "button", class: "link", onclick: () => openMisses(row.variant, key),
      title: `${title}, of ${plural(row.counts[key], "check")}. Show the misses.` }, formatPercent(score)));
}

function standingCell(row) {
  const kind = { frontier: "accent", beaten: "", control: "" }[row.standing] ?? "bad";
  return el("td", { class: "standing" }, badge(row.standing, row.variant === report.best ? "solid" : kind),
    row.beaten_by !== null && el("small", {}, ` by ${row.beaten_by}`));
}

function variantsTable() {
  const figure = ({ key, title, format = formatNumber, warns, main }) => ({
    key, title, value: (row) => row[key],
    cell: (row) => el("td", { class: main ? "key" : warns && row[key] ? "bad" : "muted" }, format(row[key])),
  });
  const columns = [
    figure({ key: "cost_ratio", title: "Cost", format: formatRatio, main: true }),
    ...report.measures.map((measure) => ({ key: `scores.${measure.key}`, title: measure.heading,
      value: (row) => scoreOf(row, measure.key), cell: (row) => scoreCell(row, measure) })),
    ...(windows.length > 1 ? [figure({ key: "window", title: "Window" })] : []),
    ...COSTS.filter(({ key }) => report.results.some((row) => row[key] !== null)).map(figure),
  ];
  const sortBy = (key) =>
    address.set({ sort: key, order: address.get("sort") === key.toWellFormed() && !address.get("order") && "down" });
  const headings = columns.map(({ key, title }) =>
    heading(el("button", { type: "button", onclick: () => sortBy(key) }, title)));
  const groups = [variants, controls].map((rows) => [rows, el("tbody")]);

  address.watch(["sort", "order"], () => {
    const key = address.oneOf("sort", columns.map((each) => each.key));
    const column = columns.find((each) => each.key === key);
    const sign = address.get("order") ? -1 : 1;
    headings.forEach((each, i) => {
      each.ariaSort = columns[i] !== column ? null : sign > 0 ? "ascending" : "descending";
    });
    for (const [rows, body] of groups) {
      const sorted = column ? rows.toSorted((a, b) => sign * (column.value(a) - column.value(b))) : rows;
      fill(body, sorted.map((row) => tableRow(row, standingCell(row), columns.map(({ cell }) => cell(row)))));
    }
  });
  return scrolling("Table of variants",
    el("thead", {}, el("tr", {}, heading("Variant"), heading("Standing", { class: "standing" }), headings)),
    groups.map(([, body]) => body));
}

function kindsTable() {
  const measures = report.measures.filter((measure) => measure.kinds.length);
  if (!measures.length) return null;
  const { kinds } = measures[0];
  const count = (kind) => largest(report.results.map((row) => row.counts[kindOf(measures[0], kind).key] ?? 0));
  const rowsFor = (rows) => el("tbody", {}, rows.map((row) =>
    tableRow(row, kinds.map((kind) => measures.map((measure) => scoreCell(row, kindOf(measure, kind)))))));
  return el("div", { id: "kinds" }, el("h3", {}, "Probes by kind"), scrolling("Probes by kind",
    el("thead", {},
      el("tr", {}, el("td"), kinds.map((kind) =>
        heading([kind, el("span", { class: "muted" }, ` (${count(kind)})`)], { scope: "colgroup", colspan: 2 }))),
      el("tr", {}, heading("Variant"), kinds.map(() => [heading("alone"), heading("with recall")]))),
    rowsFor(variants), rowsFor(controls)));
}

function variantsSection() {
  const definition = (term, text) => el("p", {}, el("b", {}, term), " ", text);
  const doubts = Map.groupBy(report.measures.filter(({ flag }) => flag !== null), ({ flag }) => doubtText(flag));
  return section("summary", "Variants and controls",
    "The controls are compressors that nobody should use. A heading sorts, and a score leads to its misses.",
    variantsTable(),
    el("p", { id: "rule", class: "note" }, report.rule),
    variants.some((row) => Object.keys(row.flagged).length) && el("p", { id: "flags", class: "note" },
      el("span", { class: "flag" }, "?"), "A control does as well, so the figure is no reason to choose a variant.",
      [...doubts].map(([doubt, measures]) => ` ${doubt} on ${listed(measures.map(({ title }) => title))}.`)),
    kindsTable(),
    el("details", { class: "definitions" }, el("summary", {}, "What the figures mean"), el("div", { class: "body" },
      definition("Cost", "is against no compression, with tokens as a prompt cache prices them: a prefix shared with " +
        "the previous request at 0.1, other input at 1.25, and a summariser's input at 1 and its output at 5. " +
        "A compression breaks the shared prefix, so fewer tokens can cost more."),
      report.measures.map(({ key, heading: term }) =>
        definition(term, MEANINGS.get(key) ?? "is the mean of your own metric over the turns. More is better.")))));
}

/** The figure, over its interval drawn against zero. `reach` is the furthest that the column goes. */
function differenceCell(difference, lessIsBetter, reach) {
  if (!difference) return el("td", { class: "muted" }, "–");
  const { value, interval, is_clear: isClear, text } = difference;
  const verdict = !isClear ? "unclear" : value < 0 === lessIsBetter ? "better" : "worse";
  const x = scale(-reach, reach, 4, 92);
  return el("td", { class: `difference ${verdict}`, title: `Over ${plural(difference.pairs, "run")}` }, text,
    isClear && el("span", { class: "unseen" }, ` ${verdict}`),
    svg("svg", { width: 96, height: 10, "aria-hidden": "true" },
      svg("path", { class: "zero", d: "M4 5H92M48 0V10" }),
      interval && svg("path", { class: "interval", d: `M${x(interval[0])} 5H${x(interval[1])}` }),
      svg("circle", { cx: x(value), cy: 5, r: 3 })));
}

function differencesSection() {
  if (!report.differences.length) return null;
  const byMeasure = Map.groupBy(report.differences, ({ measure }) => measure);
  const columns = [{ key: "cost_ratio", heading: "Cost", loss: true }, ...report.measures]
    .filter(({ key }) => byMeasure.has(key));
  const cell = (row, { key, loss }) => differenceCell(byMeasure.get(key).find((each) => each.variant === row.variant),
    loss, largest(byMeasure.get(key).flatMap((each) => each.interval ?? each.value).map(Math.abs), 0.01));
  const rowsFor = (rows) => el("tbody", {}, rows.filter((row) => row.variant !== report.reference)
    .map((row) => tableRow(row, columns.map((column) => cell(row, column)))));
  return section("differences", `Differences from ${report.reference}`,
    report.differences.some((each) => each.interval)
      ? ["In points, with a 95% interval paired over runs. Where it leaves out zero, a variant is clearly ",
        el("b", { class: "better" }, "better"), " or ", el("b", { class: "worse" }, "worse"),
        ". The grey ones may be chance."]
      : "In points. One run gives no interval, so any difference may be chance.",
    scrolling("Table of differences",
      el("thead", {}, el("tr", {}, heading("Variant"), columns.map((column) => heading(column.heading)))),
      rowsFor(variants), rowsFor(controls)));
}

// The recommendation, the table of variants, and the notes on the comparison.

const COLUMNS = [
  { key: "cost_ratio", title: "Cost vs none", format: formatRatio, main: true },
  { key: "names_missed", title: "Names missed", format: formatPercent, main: true },
  { key: "facts_kept", title: "Facts kept", format: formatPercent, optional: true },
  { key: "dollars", title: "Money", format: formatDollars, optional: true },
  { key: "cost", title: "Cost in tokens" },
  { key: "total_tokens", title: "Total tokens" },
  { key: "peak_tokens", title: "Peak tokens" },
  { key: "turns", title: "Turns" },
  { key: "compressions", title: "Compressions" },
  { key: "fallbacks", title: "Fallbacks", warns: true },
  { key: "overflows", title: "Overflows", warns: true },
];

function bestSection(report) {
  const best = report.results.find((row) => row.variant === report.best);
  if (!best) return null;
  const stat = (value, label) => el("div", {}, el("dt", {}, label), el("dd", {}, value));
  return el("section", { id: "best", class: "card" }, el("div", { class: "columns" },
    el("div", {},
      el("h2", {}, el("span", { class: "muted" }, "Best on these runs: "), best.variant),
      el("dl", { class: "stats" },
        stat(formatRatio(best.cost_ratio), "cost vs no compression"),
        stat(formatPercent(best.names_missed), `of ${plural(best.names_needed, "needed name")} missed`),
        stat(formatNumber(best.overflows), best.overflows === 1 ? "overflow" : "overflows")),
      el("p", { class: "note" }, "Names kept is a proxy, not a solve rate. Confirm the choice with a live run.")),
    report.best_code && codeToPaste(report.best_code)));
}

function codeToPaste(code) {
  const block = el("pre", { tabindex: 0 }, code);
  const button = el("button", { type: "button", "aria-live": "polite", onclick: async () => {
    try {
      await navigator.clipboard.writeText(code);
      fill(button, "Copied");
    } catch {
      getSelection().selectAllChildren(block);
      fill(button, "Selected: copy it with the keyboard");
    }
  } }, "Copy");
  return el("div", {},
    el("div", { class: "controls" }, el("span", { class: "muted" }, "Code to paste"), button), block);
}

function summarySection(report) {
  const columns = COLUMNS.filter(({ key, optional }) => !optional || report.results.some((row) => row[key] !== null));
  const tableRow = (row) => el("tr", { class: row.variant === report.best && "best" },
    el("th", { scope: "row" }, el("div", { class: "variant" },
      swatch(report.styles.get(row.variant)), el("span", { class: "name" }, row.variant),
      row.variant === report.best && badge("best", "solid"),
      row.on_frontier && badge("frontier", "accent"),
      row.error !== null && badge("error", "bad"))),
    columns.map(({ key, format = formatNumber, main, warns }) =>
      el("td", { class: main ? "key" : warns && (row[key] ? "bad key" : "muted") }, format(row[key]))));
  const body = el("tbody", {}, report.results.map(tableRow));
  const headings = columns.map(({ key, title }, i) =>
    el("th", { scope: "col" }, el("button", { type: "button", onclick: () => sortBy(key, headings[i]) }, title)));

  function sortBy(key, heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    fill(body, [...report.results].sort((a, b) => sign * (a[key] - b[key])).map(tableRow));
  }

  const definition = (term, text) => el("p", { class: "note" }, el("b", {}, term), " ", text);
  return section("summary", "Variants", "Figures over all the recorded runs. Choose a heading to sort by it.",
    el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Table of variants" },
      el("table", {}, el("thead", {}, el("tr", {}, el("th", { scope: "col" }, "Variant"), headings)), body)),
    el("div", { class: "columns definitions" },
      definition("Cost", "counts input tokens as a prompt cache prices them: a prefix shared with the previous " +
        "request at 0.1, the rest at 1.25, and a summariser's input at 1. A compression breaks the shared prefix, " +
        "so fewer tokens can cost more."),
      definition("Names missed", "is the share of paths and identifiers that a call used, and had learnt earlier " +
        "in the run, which its request no longer showed. It is a proxy, not a solve rate: the recorded replies " +
        "are replayed whatever was removed.")));
}

function notesSection(report) {
  const failed = report.runs.filter((row) => row.error !== null);
  const failedOverall = report.results.filter((row) =>
    row.error !== null && !failed.some((other) => other.variant === row.variant));
  const groups = [
    ["Errors", [...failed, ...failedOverall].map((row) =>
      [row.run === null ? row.variant : `${row.variant} on ${row.run}`, row.error])],
    ["Warnings", report.warnings.map((warning) => [null, warning])],
    ["Lost facts", report.results.filter((row) => row.facts_lost.length).map((row) =>
      [row.variant, row.facts_lost.map((fact) => `“${fact}”`).join(", ")])],
    ["Skipped variants", report.skipped],
    ["Repairs to the recordings", report.repairs.map(([run, counts]) =>
      [run, counts.filter(([, count]) => count).map(([kind, count]) => `${kind} × ${count}`).join(", ")])],
  ].filter(([, items]) => items.length);
  const item = ([subject, text]) => el("div", { class: "item" },
    subject !== null && [subject, ": "], el("span", { class: subject !== null && "muted" }, text));
  return groups.length > 0 && section("notes", "Notes", null, el("div", { class: "columns" },
    groups.map(([title, items]) => el("div", {},
      el("h3", { class: title === "Errors" && "bad" }, `${title} (${items.length})`), pagedList(items, item, 6)))));
}

// The conclusion, and the notes on the comparison.

function conclusionSection() {
  const best = totalOf.get(report.best);
  const stat = (value, label) => el("div", {}, el("dt", {}, label), el("dd", {}, value));
  const sentence = (text) =>
    el("p", {}, text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", {}, part) : part)));
  return el("section", { id: "conclusion", class: "card", "aria-label": "Conclusion" }, el("div", { class: "columns" },
    el("div", {},
      el("h2", {}, best ? [el("span", { class: "muted" }, "Recommended: "), best.variant] : "Conclusion"),
      report.conclusion.map(sentence)),
    best && el("div", {},
      el("dl", { class: "stats" }, stat(formatRatio(best.cost_ratio), "cost vs no compression"),
        report.measures.filter(({ key }) => report.ranked_on.includes(key))
          .map(({ key, title }) => stat(formatPercent(scoreOf(best, key)), title))),
      report.best_code && codeToPaste(report.best_code))));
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

function notesSection() {
  const skippedFor = (reason) => report.skipped.filter(([, why]) => why === reason).map(([name]) => name).join(", ");
  const groups = [
    ["Errors", report.runs.filter((row) => row.error !== null).map((row) =>
      [`${row.variant} on ${row.run}`, row.error])],
    ["Warnings", report.warnings.map((warning) => [null, warning])],
    ["Lost facts", variants.filter((row) => row.facts_lost.length).map((row) =>
      [row.variant, row.facts_lost.map((fact) => `“${fact}”`).join(", ")])],
    ["Fell back, so the figures are partly the fallback's", variants.filter((row) => row.fallback_reason).map((row) =>
      [row.variant, row.fallback_reason])],
    ["Skipped", [...new Set(report.skipped.map(([, reason]) => reason))].map((reason) => [skippedFor(reason), reason])],
    ["Repairs to the recordings", report.repairs.map(([run, counts]) =>
      [run, counts.filter(([, count]) => count).map(([kind, count]) => `${kind} × ${count}`).join(", ")])],
  ].filter(([, items]) => items.length);
  const item = ([subject, text]) => el("div", { class: "item" },
    subject !== null && [subject, ": "], el("span", { class: subject !== null && "muted" }, text));
  return groups.length > 0 && section("notes", "Notes", null, el("div", { class: "columns" },
    groups.map(([title, items]) => el("div", {},
      el("h3", { class: ["Errors", "Warnings"].includes(title) && "bad" }, title), pagedList(items, item, 6)))));
}

// Puts the report together.

/** The most telling variants first. One that only repeats another's figures comes last. */
function rankedVariants({ results, best }) {
  const leading = [best, "default", "none"];
  const rank = (row) => (leading.includes(row.variant) ? leading.indexOf(row.variant) : row.on_frontier ? 3 : 4);
  const rows = [...results].sort((a, b) => rank(a) - rank(b));
  const repeats = (row, i) =>
    rows.slice(0, i).some((other) => other.cost === row.cost && other.total_tokens === row.total_tokens);
  return [...rows.filter((row, i) => !repeats(row, i)), ...rows.filter(repeats)].map((row) => row.variant);
}

function runSections(report, runs) {
  // The run with the largest request shows the most.
  const first = runs.indexOf(report.runs.reduce((a, b) => (b.peak_tokens > a.peak_tokens ? b : a)).run);
  const menus = [menu("Run", runs, first, show), menu("Run", runs, first, show)];
  const changes = changesSection(report, menus[1]);
  const sizes = sizesSection(report, menus[0], changes.open);
  function show(index) {
    for (const runMenu of menus) runMenu.control.selectedIndex = index;
    sizes.show(runs[index]);
    changes.show(runs[index]);
  }
  show(first);
  return [sizes, changes];
}

{
  const report = pageData();
  const runs = [...new Set(report.runs.map((row) => row.run))];
  // The variants that matter most get the colours that are easiest to tell apart.
  report.ranked = rankedVariants(report);
  report.styles = new Map(report.ranked.filter((name) => name !== "none").map((name, i) => [name, seriesStyle(i)]));
  report.styles.set("none", { "--series": "var(--series-neutral)", "--dash": "none" });

  const notes = notesSection(report);
  const notesAreUrgent = report.warnings.length > 0 || report.results.some((row) => row.error || row.facts_lost.length);
  fill(document.querySelector("main"),
    el("p", { class: "muted" }, `${plural(report.results.length, "variant")} replayed on `,
      `${plural(runs.length, "recorded run")}, with a window of ${formatNumber(report.window)} tokens.`),
    bestSection(report), summarySection(report), notesAreUrgent && notes, scatterSection(report),
    runs.length > 0 && runSections(report, runs), !notesAreUrgent && notes);
}

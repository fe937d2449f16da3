// Puts the report together.

{
  const main = document.querySelector("main");
  const sizes = listed(windows.map(formatNumber));
  const hasRuns = variants.length > 0 && runNames.length > 0;
  const notes = notesSection();
  const notesAreUrgent = report.warnings.length > 0 || report.results.some((row) => row.error !== null);
  const parts = !hasRuns ? [notes] : [
    conclusionSection(), notesAreUrgent && notes, variantsSection(), differencesSection(), scatterSection(),
    !notesAreUrgent && notes, missesSection(), requestsSection(), sizesSection(), changesSection(),
  ];
  // Buttons, because the hash holds the state and so cannot name a section.
  const jumps = [["summary", "Variants"], ["misses", "Misses"], ["requests", "Requests"], ["sizes", "Sizes"],
    ["changes", "Compressions"]].map(([id, title]) =>
    el("button", { type: "button", class: "link", onclick: () => bringUp(document.getElementById(id)) }, title));
  fill(main, el("div", { class: "intro" },
    el("p", { class: "muted" }, !hasRuns ? "No variant was replayed." : [
      `${plural(variants.length, "variant")} and ${plural(controls.length, "control")} replayed on `,
      `${plural(runNames.length, "recorded run")}, `,
      `with ${windows.length > 1 ? "windows" : "a window"} of ${sizes} tokens.`]),
    hasRuns && el("nav", { "aria-label": "Sections" }, jumps)), parts);

  // A link or a reload opens at what it is about. The browser would restore its place before the charts have their size.
  const target = address.get("turn") ? "requests" : address.get("search") ? "misses" : null;
  if (hasRuns && target) {
    history.scrollRestoration = "manual";
    // The charts above it are drawn in the next two frames.
    requestAnimationFrame(() => requestAnimationFrame(() => requestAnimationFrame(() => {
      bringUp(document.getElementById(target));
      history.scrollRestoration = "auto";
    })));
  }
}

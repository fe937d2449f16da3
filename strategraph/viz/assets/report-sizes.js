// Context size by turn on one run. Each variant's switch is a small chart of its own.

function sparkline(sizes, turns, limit) {
  const x = scale(0, turns - 1, 0, 200);
  const y = scale(0, limit * 1.3, 44, 0);
  return svg("svg", { class: "spark", viewBox: "0 0 200 44", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("line", { class: "limit", x1: 0, x2: 200, y1: y(limit), y2: y(limit) }),
    svg("path", { class: "line", d: linePath(sizes.map((size, i) => [x(i), y(size)])) }));
}

/** Returns the section, with `show(run)`. */
function sizesSection(report, runMenu, openChange) {
  // More than a few saw-tooth lines at once cannot be read.
  const shown = new Set(report.ranked.slice(0, 3));
  const chart = sizeChart({ series: [], window: report.window, zoom: true });
  const toggles = el("div", { class: "toggles", role: "group", "aria-label": "Variants in the chart" });
  let rows = [];
  const drawnRows = () => rows.filter((row) => shown.has(row.variant))
    .sort((a, b) => report.ranked.indexOf(b.variant) - report.ranked.indexOf(a.variant)); // The best is on top.

  function drawChart() {
    chart.update({ series: drawnRows().map((row) => ({
      name: row.variant, sizes: row.sizes, style: report.styles.get(row.variant),
      marks: row.changes.map((change, i) => ({
        turn: change.turn, hollow: change.fell_back, onPick: () => openChange(row.variant, i),
        label: `${row.variant}: ${formatNumber(change.before)} → ${formatNumber(change.after)} tokens`,
      })),
    })) });
  }

  function toggle(row, turns) {
    const highlight = () => chart.highlight(shown.has(row.variant) ? drawnRows().indexOf(row) : null);
    const onchange = (event) => {
      if (event.target.checked) shown.add(row.variant);
      else shown.delete(row.variant);
      drawChart();
    };
    return el("label", { class: "toggle", style: report.styles.get(row.variant),
      onpointerenter: highlight, onpointerleave: () => chart.highlight(null) },
      el("span", {}, el("input", { type: "checkbox", checked: shown.has(row.variant), onchange }),
        el("span", {}, row.variant), swatch(report.styles.get(row.variant))),
      sparkline(row.sizes, turns, report.window),
      el("small", {}, `peak ${formatCompact(row.peak_tokens)}, `,
        row.error !== null ? el("span", { class: "bad" }, "stopped by an error")
          : row.overflows ? el("span", { class: "bad" }, plural(row.overflows, "overflow"))
            : plural(row.compressions, "compression")));
  }

  function draw() {
    const turns = largest(rows.map((row) => row.sizes.length));
    fill(toggles, rows.map((row) => toggle(row, turns)));
    drawChart();
  }

  const showOnly = (label, variants) => el("button", { type: "button", onclick: () => {
    shown.clear();
    for (const variant of variants) shown.add(variant);
    draw();
  } }, label);

  const node = section("sizes", "Context size by turn",
    "A dot marks a compression, and a hollow dot a fallback. Click one to see what it did.",
    el("div", { class: "controls" }, runMenu,
      el("label", { class: "field" }, el("input", { type: "checkbox", checked: true,
        onchange: (event) => chart.update({ zoom: event.target.checked }) }), "Zoom to the window"),
      el("div", {}, showOnly("Show all", report.ranked), " ", showOnly("Hide all", []))),
    chart, toggles);
  return Object.assign(node, { show(run) {
    rows = report.runs.filter((row) => row.run === run);
    draw();
  } });
}

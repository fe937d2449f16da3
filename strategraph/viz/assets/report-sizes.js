// Context size by turn on one run. Each variant's switch is a small chart of its own.

function sparkline(sizes, turns, limit) {
  const x = scale(0, turns - 1, 0, 200);
  const y = scale(0, limit * 1.3, 44, 0);
  return svg("svg", { class: "spark", viewBox: "0 0 200 44", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("line", { class: "limit", x1: 0, x2: 200, y1: y(limit), y2: y(limit) }),
    svg("path", { class: "line", d: linePath(sizes.map((size, i) => [x(i), y(size)])) }));
}

function sizesSection() {
  const chart = sizeChart({ series: [], firstTurn: 0, zoom: true, height: 300, onPick: (turn) => openTurn({ turn }) });
  const toggles = el("div", { class: "toggles", role: "group", "aria-label": "Variants in the chart" });
  const runs = runMenu();
  const zoom = el("input", { type: "checkbox", onchange: () => address.set({ zoom: zoom.checked ? null : "no" }) });
  // More than a few saw-tooth lines at once cannot be read, so at first there are only the two that are compared.
  const added = () => variantNames.filter((name) => address.get("also")?.split("\n").includes(name.toWellFormed()));
  const add = (names) => address.set({ also: names.join("\n") });
  let drawn = [], toggledRun;

  const seriesOf = (row, { left, right }) => ({
    name: row.variant, sizes: row.sizes, style: styleOf.get(row.variant),
    marks: row.changes.map((change) => ({
      turn: change.turn, hollow: change.fell_back,
      label: `${row.variant}: ${formatNumber(change.before)} → ${formatNumber(change.after)} tokens`,
      onPick(event) {
        event.stopPropagation();
        openTurn({ turn: change.turn, left: row === right ? left.variant : row.variant });
      },
    })),
  });

  function toggle(row, turns) {
    const onchange = ({ target }) =>
      add(target.checked ? [...added(), row.variant] : added().filter((name) => name !== row.variant));
    return el("label", { class: "toggle", style: styleOf.get(row.variant), onpointerleave: () => chart.highlight(null),
      onpointerenter: () => chart.highlight(drawn.includes(row) ? drawn.indexOf(row) : null) },
      el("span", {}, el("input", { type: "checkbox", onchange }),
        el("span", {}, row.variant), swatch(styleOf.get(row.variant))),
      sparkline(row.sizes, turns, row.window),
      el("small", {}, `peak ${formatCompact(row.peak_tokens)}, `,
        row.error !== null ? el("span", { class: "bad" }, "stopped by an error")
          : row.overflows ? el("span", { class: "bad" }, plural(row.overflows, "overflow"))
            : plural(row.compressions, "compression")));
  }

  address.watch([...PLACE, "also", "zoom"], () => {
    const here = place();
    const rows = variantNames.map((name) => rowOf(name, here.run));
    const compared = [here.right, here.left];
    drawn = [...new Set([...added().map((name) => rowOf(name, here.run)), ...compared])];
    runs.show(here.run);
    zoom.checked = address.get("zoom") !== "no";
    if (toggledRun !== here.run) fill(toggles, rows.map((row) => toggle(row, here.turns)));
    toggledRun = here.run;
    toggles.querySelectorAll("input").forEach((box, i) =>
      Object.assign(box, { checked: drawn.includes(rows[i]), disabled: compared.includes(rows[i]) }));
    chart.update({ series: drawn.map((row) => seriesOf(row, here)), window: largest(drawn.map((row) => row.window)),
      turn: here.turn, zoom: zoom.checked });
  });

  const button = (label, names) => el("button", { type: "button", onclick: () => add(names) }, label);
  return section("sizes", "Context size by turn",
    ["A dot marks a compression, and a hollow dot a fallback. Click a turn to see its requests.",
      windows.length > 1 && " The window that is drawn is the largest of those shown."],
    el("div", { class: "controls" }, runs, el("label", { class: "field" }, zoom, "Zoom to the window"),
      el("div", {}, button("Show all", variantNames), " ", button("Only the two compared", []))),
    chart, toggles);
}

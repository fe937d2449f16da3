// Cost against a measure. A dot's look is the standing that Python gave its variant.

const LABEL_LINE_HEIGHT = 16;
const ruler = document.createElement("canvas").getContext("2d");

const boxesMeet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const boxAround = ({ x, y }, radius) => ({ left: x - radius, right: x + radius, top: y - radius, bottom: y + radius });

function lineCrosses([from, to], box) {
  const left = Math.min(from.x, to.x), top = Math.min(from.y, to.y);
  if (!boxesMeet(box, { left, top, right: Math.max(from.x, to.x), bottom: Math.max(from.y, to.y) })) return false;
  let enter = 0, leave = 1;
  for (const [start, end, low, high] of [[from.x, to.x, box.left, box.right], [from.y, to.y, box.top, box.bottom]]) {
    const [a, b] = [low, high].map((edge) => (edge - start) / (end - start || 1e-9));
    enter = Math.max(enter, Math.min(a, b));
    leave = Math.min(leave, Math.max(a, b));
  }
  return enter < leave;
}

/** Gives each spot the nearest free place for its lines of text. If `strict`, returns null unless all are clear. */
function placeLabels(spots, linesOf, plot, strict) {
  const dots = spots.map((spot) => boxAround(spot, spot.best ? 11 : 7));
  const placed = [];
  const family = getComputedStyle(document.body).fontFamily;
  for (const [index, spot] of spots.entries()) {
    const lines = linesOf(spot);
    ruler.font = `${spot.look === "frontier" ? 600 : 400} 13px ${family}`;
    const width = largest(lines.map((line) => ruler.measureText(visible(line)).width)) + 6;
    const height = lines.length * LABEL_LINE_HEIGHT + 2;
    let chosen = null;
    for (let distance = 12; distance <= 160 && !(chosen?.penalty <= distance); distance += 8) {
      for (let step = 0; step < 24; step++) {
        const [dx, dy] = [Math.cos((step * Math.PI) / 12), -Math.sin((step * Math.PI) / 12)];
        const end = { x: spot.x + dx * distance, y: spot.y + dy * distance };
        const left = end.x - (width * (1 - clamp(dx * 3, -1, 1))) / 2;
        const top = end.y - (height * (1 - clamp(dy * 1.4, -1, 1))) / 2;
        const box = { left, top, right: left + width, bottom: top + height };
        if (left < plot.left || box.right > plot.right || top < plot.top || box.bottom > plot.bottom) continue;
        if (dots.some((dot) => boxesMeet(dot, box)) || placed.some((other) => boxesMeet(other.box, box))) continue;
        const leader = [spot, end];
        const crossed = placed.filter((other) => lineCrosses(leader, other.box) || lineCrosses(other.leader, box));
        const crowds = dots.some((dot, i) => i !== index && lineCrosses(leader, dot));
        const penalty = distance + crossed.length * 150 + (crowds ? 25 : 0) + (step % 12 ? 3 : 0);
        if (!chosen || penalty < chosen.penalty) chosen = { spot, lines, box, leader, penalty, crossed };
      }
    }
    if (strict && (!chosen || chosen.crossed.length)) return null;
    if (chosen) placed.push(chosen);
  }
  return placed;
}

const LOOKS = {
  frontier: "on the frontier", beaten: "beaten", unfit: "overflows, falls back or stopped", control: "control",
};
const lookOf = (row) => (Object.hasOwn(LOOKS, row.standing) ? row.standing : "unfit");

/** Variants that land on the same spot share a dot and a label. */
function spotsOf(rows, placeOf) {
  const spots = [];
  for (const row of rows) {
    const at = placeOf(row);
    const same = spots.find((spot) => Math.hypot(spot.x - at.x, spot.y - at.y) < 2 && spot.look === lookOf(row));
    if (same) same.rows.push(row);
    else spots.push({ ...at, rows: [row], look: lookOf(row), best: row.variant === report.best });
  }
  return spots;
}

function scatterDot({ x, y, look, best }, title) {
  const outline = { unfit: `M${x} ${y - 6}l6 6l-6 6l-6 -6z`, control: `M${x - 4.5} ${y - 4.5}h9v9h-9z` }[look];
  return svg("g", {}, title && svg("title", {}, title),
    best && svg("circle", { class: "ring", cx: x, cy: y, r: 9.5 }),
    outline ? svg("path", { class: `point ${look}`, d: outline })
      : svg("circle", { class: `point ${look}`, cx: x, cy: y, r: look === "frontier" ? 6.5 : 5 }));
}

/** The chart, and the items of its key. */
function scatterOf(rows, measure, width) {
  const score = (row) => row.scores[measure.key];
  const height = clamp(width * 0.34, 340, 400) + (rows.length > 14 ? 160 : 0);
  const plot = { left: 46, right: width - 14, top: 30, bottom: height - 44 };
  // No compression may cost several times the rest, which it must not squeeze into a corner.
  const others = rows.filter((row) => row.compressions).map((row) => row.cost_ratio);
  const isFar = (row) => others.length > 1 && row.cost_ratio > Math.max(...others) * 1.4;
  const costs = rows.filter((row) => !isFar(row)).map((row) => row.cost_ratio);
  const margin = Math.max((Math.max(...costs) - Math.min(...costs)) * 0.2, 0.02);
  const [low, high] = [Math.max(0, Math.min(...costs) - margin), Math.max(...costs) + margin];
  const top = largest(rows.map(score), 0.01) * 1.12;
  const x = (cost) => scale(low, high, plot.left, plot.right)(Math.min(cost, high));
  // Likewise, a few poor variants must not flatten the good ones.
  const isBent = measure.loss && top > 0.05 && rows.filter((row) => score(row) < top / 5).length > rows.length * 0.6;
  const bend = isBent ? Math.sqrt : (share) => share;
  const y = (share) => scale(0, bend(top), plot.bottom - 22, plot.top)(bend(share));
  const shares = !isBent ? ticks(0, Math.min(top, 1), 5)
    : (top < 0.4 ? [0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3] : [0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1])
      .filter((share) => share <= top);
  const spots = spotsOf(rows, (row) => ({ x: x(row.cost_ratio), y: y(score(row)) }));

  // Names where they all fit. In a crowd, numbers stand in for more and more of them.
  const name = (row) =>
    (isFar(row) ? `${row.variant}, off the scale at ${formatRatio(row.cost_ratio)} →` : row.variant);
  const choices = [() => true, (spot) => spot.look === "frontier", (spot) => spot.best, () => false];
  let labels, isNamed;
  const number = (spot) => String(spots.filter((other) => !isNamed(other)).indexOf(spot) + 1);
  for (isNamed of choices) {
    const linesOf = (spot) =>
      (isNamed(spot) ? spot.rows.map(name) : [number(spot) + (spot.rows.some(isFar) ? " →" : "")]);
    labels = placeLabels(spots, linesOf, plot, isNamed !== choices.at(-1));
    if (labels) break;
  }
  const key = spots.filter((spot) => !isNamed(spot)).map((spot) =>
    spot.rows.map((row) => el("li", {}, el("b", {}, number(spot)), el("span", {}, name(row)))));

  const describe = (row) => `${row.variant}: ${formatRatio(row.cost_ratio)} cost, ` +
    `${formatPercent(score(row))} ${measure.title}, ${standingText(row)}`;
  const chart = svg("svg", { width, height, role: "img",
    "aria-label": `Cost against ${measure.title}. The table of variants has the same figures.` },
    axes(plot,
      { at: x, ticks: ticks(low, high, width / 110, 0.01), format: formatRatio, title: "Cost vs no compression" },
      { at: y, ticks: shares, title: measure.heading + (isBent ? " (square-root scale)" : ""),
        format: (share) => `${Number((share * 100).toFixed(1))}%` }),
    labels.map(({ leader: [from, to] }) =>
      svg("line", { class: "leader", x1: from.x, y1: from.y, x2: to.x, y2: to.y })),
    [...spots].reverse().map((spot) => scatterDot(spot, spot.rows.map(describe).join("\n"))),
    labels.map(({ spot, lines, box }) => lines.map((line, i) => svg("text", {
      class: `label halo ${spot.look}`, x: box.left + 3, y: box.top + 13 + i * LABEL_LINE_HEIGHT,
    }, line))));
  return [chart, key];
}

function scatterSection() {
  const rank = (row) => (row.variant === report.best ? 0 : row.on_frontier ? 1 : 2);
  const placeable = report.results.filter((row) => row.turns > 0 && row.cost_ratio !== null)
    .sort((a, b) => rank(a) - rank(b) || a.cost_ratio - b.cost_ratio);
  const rowsWith = (measure) => placeable.filter((row) => !isAbsent(scoreOf(row, measure.key)));
  const measures = everyMeasure.filter((measure) => rowsWith(measure).length);
  if (!measures.length) return null;
  const keys = measures.map((measure) => measure.key);
  const telling = measures.find(({ key, flag }) => report.ranked_on.includes(key) && !flag) ?? measures[0];
  const [canvas, key, hint] = [el("div"), el("ul", { class: "numbered" }), el("span", { class: "hint" })];
  const measureMenu = choice("Measure", measures.map((each) => [each.key, each.title]),
    (measure) => address.set({ measure }));

  function draw() {
    const chosen = address.oneOf("measure", keys) ?? telling.key;
    const measure = measures[keys.indexOf(chosen)];
    measureMenu.show(chosen);
    fill(hint, `${measure.loss ? "Lower" : "Upper"} left is better. `, measure.flag &&
      el("span", { class: "bad" }, `${doubtText(measure.flag)}.`));
    if (!canvas.clientWidth) return;
    const [chart, items] = scatterOf(rowsWith(measure), measure, canvas.clientWidth);
    fill(canvas, chart);
    fill(key, items);
  }
  address.watch(["measure"], draw);
  onWidth(canvas, draw);

  const legend = (look, text) => el("span", {},
    svg("svg", { width: 22, height: 22, "aria-hidden": "true" }, scatterDot({ x: 11, y: 11, ...look })), text);
  return section("tradeoff", "Cost against a measure",
    "A dot shows the standing in the table, whichever measure is drawn.",
    el("div", { class: "controls" }, measureMenu, hint), el("div", { class: "chart" }, canvas),
    el("div", { class: "legend" }, report.best !== null && legend({ look: "frontier", best: true }, "recommended"),
      Object.entries(LOOKS).map(([look, text]) =>
        placeable.some((row) => lookOf(row) === look) && legend({ look }, text))),
    key);
}

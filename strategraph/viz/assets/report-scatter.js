// Cost against names missed, with the frontier.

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
function placeLabels(spots, linesOf, plot, frontier, strict) {
  const dots = spots.map((spot) => boxAround(spot, spot.best ? 11 : 7));
  const placed = [];
  const family = getComputedStyle(document.body).fontFamily;
  for (const [index, spot] of spots.entries()) {
    const lines = linesOf(spot);
    ruler.font = `${spot.frontier ? 600 : 400} 13px ${family}`;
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
        const penalty = distance + crossed.length * 150 + (crowds ? 25 : 0) + (step % 12 ? 3 : 0) +
          (frontier.some((segment) => lineCrosses(segment, box)) ? 40 : 0);
        if (!chosen || penalty < chosen.penalty) chosen = { spot, lines, box, leader, penalty, crossed };
      }
    }
    if (strict && (!chosen || chosen.crossed.length)) return null;
    if (chosen) placed.push(chosen);
  }
  return placed;
}

/** Variants that land on the same spot share a dot and a label. */
function spotsOf(rows, x, y, best) {
  const spots = [];
  for (const row of rows) {
    const at = { x: x(row.cost_ratio), y: y(row.names_missed) };
    const unfit = row.overflows > 0 || row.error !== null;
    const same = spots.find((spot) => Math.hypot(spot.x - at.x, spot.y - at.y) < 2 &&
      spot.frontier === row.on_frontier && spot.unfit === unfit);
    if (same) same.rows.push(row);
    else spots.push({ ...at, rows: [row], frontier: row.on_frontier, unfit, best: row.variant === best });
  }
  return spots;
}

function scatterDot({ x, y, frontier, unfit, best }, title) {
  return svg("g", {}, title && svg("title", {}, title),
    best && svg("circle", { class: "ring", cx: x, cy: y, r: 9.5 }),
    unfit ? svg("path", { class: "point unfit", d: `M${x} ${y - 6}l6 6l-6 6l-6 -6z` })
      : svg("circle", { class: frontier ? "point frontier" : "point", cx: x, cy: y, r: frontier ? 6.5 : 5 }));
}

function scatterSection(report) {
  const rank = (row) => (row.variant === report.best ? 0 : row.on_frontier ? 1 : 2);
  const rows = report.results.filter((row) => row.turns > 0 && row.cost_ratio !== null && row.names_missed !== null);
  if (!rows.length) return null;
  rows.sort((a, b) => rank(a) - rank(b) || a.cost_ratio - b.cost_ratio);
  const canvas = el("div");
  const key = el("ul", { class: "numbered" });

  onWidth(canvas, (width) => {
    const height = clamp(width * 0.38, 340, 440) + (rows.length > 14 ? 160 : 0);
    const plot = { left: 46, right: width - 14, top: 30, bottom: height - 44 };
    // No compression may cost several times the rest, which it must not squeeze into a corner.
    const others = rows.filter((row) => row.variant !== "none").map((row) => row.cost_ratio);
    const farRight = others.length > 1 && rows.find((row) => row.cost_ratio > Math.max(...others) * 1.4);
    const costs = rows.filter((row) => row !== farRight).map((row) => row.cost_ratio);
    const margin = Math.max((Math.max(...costs) - Math.min(...costs)) * 0.2, 0.02);
    const [low, high] = [Math.max(0, Math.min(...costs) - margin), Math.max(...costs) + margin];
    const worst = largest(rows.map((row) => row.names_missed), 0.01) * 1.15;
    const x = (cost) => scale(low, high, plot.left, plot.right)(Math.min(cost, high));
    // Likewise, a few poor variants must not flatten the good ones.
    const mostAreLow = rows.filter((row) => row.names_missed < worst / 5).length > rows.length * 0.6 && worst > 0.05;
    const bend = mostAreLow ? Math.sqrt : (share) => share;
    const y = (share) => scale(0, bend(worst), plot.bottom - 22, plot.top)(bend(share));
    const shares = !mostAreLow ? ticks(0, Math.min(worst, 1), 5)
      : (worst < 0.4 ? [0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3] : [0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1])
        .filter((share) => share <= worst);
    const spots = spotsOf(rows, x, y, report.best);

    const corners = spots.filter((spot) => spot.frontier).sort((a, b) => a.x - b.x)
      .filter((spot, i, all) => all.slice(0, i).every((cheaper) => cheaper.y < spot.y)); // Others are there for facts.
    const stairs = corners.flatMap((spot, i) => [{ x: spot.x, y: corners[i - 1]?.y ?? plot.top }, spot]);
    if (corners.length) stairs.push({ x: plot.right, y: corners.at(-1).y });
    const segments = stairs.slice(1).map((corner, i) => [stairs[i], corner]);
    const stairPath = linePath(stairs.map((corner) => [corner.x, corner.y]));

    // Names where they all fit. In a crowd, numbers stand in for more and more of them.
    const names = (spot) => spot.rows.map((row) =>
      (row === farRight ? `${row.variant}, off the scale at ${formatRatio(row.cost_ratio)} →` : row.variant));
    const isFar = (spot) => spot.rows.includes(farRight);
    const choices = [() => true, (spot) => spot.frontier || isFar(spot), (spot) => spot.best || isFar(spot), isFar];
    let labels, isNamed;
    const number = (spot) => String(spots.filter((other) => !isNamed(other)).indexOf(spot) + 1);
    for (isNamed of choices) {
      const linesOf = (spot) => (isNamed(spot) ? names(spot) : [number(spot)]);
      labels = placeLabels(spots, linesOf, plot, segments, isNamed !== choices.at(-1));
      if (labels) break;
    }
    fill(key, spots.filter((spot) => !isNamed(spot)).map((spot) =>
      spot.rows.map((row) => el("li", {}, el("b", {}, number(spot)), row.variant))));

    const describe = (row) =>
      `${row.variant}: ${formatRatio(row.cost_ratio)} cost, ${formatPercent(row.names_missed)} missed`;
    fill(canvas, svg("svg", { width, height, role: "img",
      "aria-label": "Cost against names missed. The table of variants has the same figures." },
      corners.length > 0 && svg("path", { class: "beaten", d: `${stairPath}V${plot.top}z` }),
      axes(plot,
        { at: x, ticks: ticks(low, high, width / 110, 0.01), format: formatRatio, title: "Cost vs no compression" },
        { at: y, ticks: shares, title: mostAreLow ? "Names missed (square-root scale)" : "Names missed",
          format: (share) => `${Number((share * 100).toFixed(1))}%` }),
      corners.length > 0 && svg("path", { class: "frontier-line", d: stairPath }),
      labels.map(({ leader: [from, to] }) =>
        svg("line", { class: "leader", x1: from.x, y1: from.y, x2: to.x, y2: to.y })),
      [...spots].reverse().map((spot) => scatterDot(spot, spot.rows.map(describe).join("\n"))),
      labels.map(({ spot, lines, box }) => lines.map((line, i) => svg("text", {
        class: spot.frontier ? "label halo frontier" : "label halo",
        x: box.left + 3, y: box.top + 13 + i * LABEL_LINE_HEIGHT,
      }, line)))));
  });

  const legend = (look, text) => el("span", {},
    svg("svg", { width: 22, height: 22, "aria-hidden": "true" }, scatterDot({ x: 11, y: 11, ...look })), text);
  return section("tradeoff", "Cost against names missed",
    "Lower left is better. The frontier holds the variants that fit the window and that no other beats on both" +
      (rows.some((row) => row.facts_kept !== null) ? ", with the listed facts kept as well." : "."),
    el("div", { class: "chart" }, canvas),
    el("div", { class: "legend" }, legend({ frontier: true, best: true }, "best"),
      legend({ frontier: true }, "on the frontier"), legend({}, "beaten"),
      legend({ unfit: true }, "overflowed or failed")),
    key);
}

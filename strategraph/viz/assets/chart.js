// SVG charts: axes, and context size by turn against a window.

const SERIES_COLOURS = 7;
const SERIES_DASHES = ["none", "7 4", "1 4", "10 4 1 4", "14 6"];

/** Colours repeat after seven series, so the dash tells the later ones apart. */
const seriesStyle = (index) => ({
  "--series": `var(--series-${index % SERIES_COLOURS})`,
  "--dash": SERIES_DASHES[Math.floor(index / SERIES_COLOURS) % SERIES_DASHES.length],
});

const swatch = (style) =>
  svg("svg", { class: "swatch", width: 22, height: 10, "aria-hidden": "true", style },
    svg("path", { class: "line", d: "M1 5H21" }));

const largest = (values, least = 0) => values.reduce((a, b) => Math.max(a, b), least);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const linePath = (points) => points.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

/** About `count` round values from low to high. */
function ticks(low, high, count, leastStep = 0) {
  const rough = Math.max((high - low) / count, leastStep) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 1.3 >= rough);
  const values = [];
  for (let i = Math.ceil(low / step); i * step <= high + step / 1e6; i++) values.push(i * step || 0);
  return values;
}

/** The grid, ticks and titles around a plot. Each axis is {at, ticks, format, title}. */
function axes({ left, right, top, bottom }, x, y) {
  return svg("g", { class: "axes" },
    y.ticks.map((value) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y.at(value), y2: y.at(value) }),
      svg("text", { x: left - 8, y: y.at(value) + 4, "text-anchor": "end" }, y.format(value))]),
    x.ticks.map((value) => [
      svg("line", { x1: x.at(value), x2: x.at(value), y1: bottom, y2: bottom + 4 }),
      svg("text", { x: x.at(value), y: bottom + 18, "text-anchor": "middle" }, x.format(value))]),
    svg("line", { x1: left, x2: right, y1: bottom, y2: bottom }),
    svg("text", { class: "title", x: (left + right) / 2, y: bottom + 38, "text-anchor": "middle" }, x.title),
    svg("text", { class: "title", x: 0, y: 13 }, y.title));
}

/**
 * Size by turn. Returns a node with `update(options)` and `highlight(seriesIndex or null)`.
 *
 * options.series: [{name, sizes, style, marks: [{turn, hollow, label, onPick}]}].
 * options.firstTurn: the number of the first turn, 1 unless given.
 * options.window: the limit, or null. options.zoom: cut off what is far above the window.
 * options.onPick(turn): called on a click or Enter. options.turn: a turn to keep marked.
 * options.height: in pixels, in place of one that follows the width.
 */
function sizeChart(options) {
  const canvas = el("div");
  const readout = el("div", { class: "readout", role: "status" });
  const chart = el("div", { class: "chart size-chart" }, canvas, readout);
  let groups = [];

  function draw() {
    const width = chart.clientWidth;
    if (!width) return;
    const { series, window: limit, zoom, onPick, firstTurn: first = 1 } = options;
    const height = options.height ?? clamp(width * 0.38, 280, 400);
    const box = { left: 46, right: width - 14, top: 30, bottom: height - 44 };
    const last = first + largest(series.map((line) => line.sizes.length), 1) - 1;
    const peak = largest(series.map((line) => largest(line.sizes)), limit || 1);
    const ceiling = zoom && limit ? limit * 1.3 : peak * 1.1;
    const x = scale(first, last, box.left + 6, box.right - 6);
    const y = scale(0, ceiling, box.bottom, box.top);
    const markRadius = clamp(width / largest(series.map((line) => line.marks?.length ?? 0), 1) / 4, 1.5, 4.5);

    groups = series.map(({ sizes, style, marks = [] }) => svg("g", { class: "series", style },
      svg("path", { class: "line", d: linePath(sizes.map((size, i) => [x(first + i), y(size)])) }),
      sizes.length === 1 && svg("path", { class: "line", d: `M${x(first) - 5} ${y(sizes[0])}h10` }),
      marks.filter((mark) => mark.turn - first < sizes.length).map((mark) => svg("circle", {
        class: mark.hollow ? "mark hollow" : "mark", cx: x(mark.turn), cy: y(sizes[mark.turn - first]),
        r: markRadius, onclick: mark.onPick,
      }, svg("title", {}, mark.label)))));

    const cursor = svg("line", { class: "cursor", y1: box.top, y2: box.bottom, visibility: "hidden" });
    let current = null;
    function point(turn) {
      current = turn === null ? null : clamp(turn, first, last);
      cursor.setAttribute("visibility", current === null ? "hidden" : "visible");
      if (current === null) return fill(readout);
      build(cursor, { x1: x(current), x2: x(current) }, []);
      const here = series.filter((line) => current - first < line.sizes.length);
      here.sort((a, b) => b.sizes[current - first] - a.sizes[current - first]);
      fill(readout, el("strong", {}, `Turn ${current}`), here.map((line) => el("div", {},
        swatch(line.style), el("span", {}, line.name), el("b", {}, formatNumber(line.sizes[current - first])))));
      const beside = x(current) > width / 2 ? x(current) - readout.offsetWidth - 14 : x(current) + 14;
      readout.style.left = `${clamp(beside, 0, width - readout.offsetWidth)}px`;
    }
    const turnAt = (event) => clamp(Math.round(
      scale(x(first), x(last), first, last)(event.clientX - chart.getBoundingClientRect().left)), first, last);
    function onkeydown(event) {
      const from = current ?? options.turn ?? first - 1;
      const to = { ArrowLeft: from - 1, ArrowRight: from + 1, PageUp: from - 10, PageDown: from + 10, Home: first,
        End: last, Escape: null }[event.key];
      if (event.key === "Enter" && current !== null) onPick?.(current);
      if (to === undefined) return;
      event.preventDefault();
      point(to);
    }

    const offTop = series.filter((line) => largest(line.sizes) > ceiling);
    const highest = offTop.find((line) => largest(line.sizes) === peak);
    const plotHeight = box.bottom - box.top;
    const hadFocus = canvas.contains(document.activeElement);
    fill(canvas, svg("svg", {
      width, height, tabindex: 0, role: "application",
      "aria-label": "Context size by turn. The left and right arrow keys read out each turn.",
      onpointermove: (event) => point(turnAt(event)), onclick: (event) => onPick?.(turnAt(event)), onkeydown,
      onpointerleave: () => point(null), onblur: () => point(null),
    },
      limit ? svg("rect", { class: "over", x: box.left, y: box.top, width: box.right - box.left,
        height: y(limit) - box.top }) : null,
      axes(box,
        { at: x, ticks: ticks(first, last, width / 100, 1), format: formatNumber, title: "Turn" },
        { at: y, ticks: ticks(0, ceiling, Math.min(plotHeight / 36, 5), 1), format: formatCompact, title: "Tokens" }),
      limit ? svg("line", { class: "limit", x1: box.left, x2: box.right, y1: y(limit), y2: y(limit) }) : null,
      !isAbsent(options.turn) &&
        svg("line", { class: "kept", x1: x(options.turn), x2: x(options.turn), y1: box.top, y2: box.bottom }),
      cursor,
      // A nested svg clips the lines that leave the top.
      svg("svg", { y: box.top, width, height: plotHeight + 6, viewBox: `0 ${box.top} ${width} ${plotHeight + 6}` },
        groups),
      limit ? svg("text", { class: "limit-label halo", x: box.left + 8, y: y(limit) - 7 },
        `window ${formatNumber(limit)}`) : null,
      highest && svg("text", { class: "off-top", x: box.right, y: box.top - 8, "text-anchor": "end" },
        `↑ ${shorten(highest.name, Math.floor(width / 30))} reaches ${formatCompact(peak)}, `,
        `${(peak / limit).toFixed(1)}× the window`)));
    if (hadFocus) canvas.firstChild.focus({ preventScroll: true });
    point(null);
  }

  onWidth(chart, draw);
  return Object.assign(chart, {
    update(changes) {
      options = { ...options, ...changes };
      draw();
    },
    highlight(index) {
      groups.forEach((group, i) => group.classList.toggle("faded", index !== null && i !== index));
    },
  });
}

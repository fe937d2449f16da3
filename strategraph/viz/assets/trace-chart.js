// The window turn by turn: a column of what filled it, and under the columns, what the model has of each earlier turn.

/** Returns {node, show(page, history, request)}. */
function contextChart() {
  const [heading, legend, fates] = ["heading", "legend", "fates"].map((name) => el("div", { class: name }));
  const [columns, strip] = [svg("g"), svg("g")];
  const cursor = svg("rect", { class: "now", rx: 2 });
  const plot = svg("svg", { role: "img", "aria-label": "Tokens in the window at each turn, by kind",
    onpointermove: (event) => point(turnAt(event) ?? request), onpointerleave: () => point(request),
    onclick: (event) => turnAt(event) && page.goTo(turnAt(event)) }, cursor, columns, strip);
  const node = el("section", { class: "context card", "aria-label": "Context" }, el("header", {}, heading, legend), plot, fates);
  let page, history, request, box, drawn, pointed;

  const xOf = (turn) => Math.round(box.left + (turn - 1) * box.pitch);
  const turnAt = (event) =>
    box && history.turns[clamp(Math.floor((event.clientX - plot.getBoundingClientRect().left - box.left) / box.pitch), 0, history.turns.length - 1)];
  const rectangle = (x, y, width, height) => `M${x} ${y.toFixed(2)}h${width}v${height.toFixed(2)}h${-width}z`;

  /** The turns in groups that are each at least two pixels wide, so that the cost of drawing has a bound. */
  const groups = () => Array.from({ length: Math.ceil(history.turns.length / box.group) },
    (_, i) => history.turns.slice(i * box.group, (i + 1) * box.group));
  const widthOf = (turns) => xOf(turns[0].turn + turns.length) - xOf(turns[0].turn) - (box.pitch > 16 ? 2 : box.pitch > 5 ? 1 : 0);

  function drawColumns() {
    const { turns, compressions } = history;
    const [width, height] = [plot.clientWidth, plot.clientHeight];
    const pitch = Math.min((width - 44) / turns.length, 64);
    box = { left: 40, right: width - 4, top: 16, bottom: height - 30, pitch, group: Math.ceil(2 / pitch) };
    const peak = largest([...turns.map((call) => call.input_tokens), ...compressions.map((item) => item.before.tokens)], 1);
    // A window far above the run would flatten it.
    const windows = turns.map((call) => (call.window < peak * 4 ? call.window : null));
    const ceiling = largest(windows, peak);
    const y = scale(0, ceiling, box.bottom, box.top);
    const paths = Object.fromEntries(Object.keys(PARTS).map((part) => [part, ""]));
    let limit = "";
    for (const some of groups()) {
      const call = some.reduce((a, b) => (b.input_tokens > a.input_tokens ? b : a));
      const [parts, left] = [partsOfRequest(page.trace, call), xOf(some[0].turn)];
      let below = 0;
      for (const part in paths) {
        if (parts[part]) paths[part] += rectangle(left, y(below += parts[part]), widthOf(some), y(0) - y(parts[part]));
      }
      const [window, before] = [windows[some[0].turn - 1], windows[some[0].turn - 1 - box.group]];
      if (window) limit += `${window === before ? "" : `M${left} ${y(window)}`}H${some.at(-1) === turns.at(-1) ? box.right : left + some.length * pitch}`;
    }
    const room = (turns.length * pitch) / (compressions.length || 1);
    const cutMark = (item, i) => {
      const at = Math.min(xOf(item.turnsBefore + 1) + (pitch > 5 ? (pitch - 1) / 2 : 0), box.right);
      const [from, to] = [y(item.before.tokens), y(item.after.tokens)];
      const free = xOf((compressions[i + 1]?.turnsBefore ?? Infinity) + 1);
      return svg("g", { class: "cut", onclick(event) {
        event.stopPropagation();
        page.goTo(item);
      } }, svg("title", {}, `Compressed ${shrinkage(item)}`),
      svg("path", { d: `M${at} ${from}V${to - 2}${room > 24 && to - from > 10 ? "m-3.5 -5l3.5 5l3.5 -5" : ""}` }),
      svg("circle", { cx: at, cy: from, r: clamp(room / 4, 1.5, 4) }),
      Math.min(free, box.right) - at > 64 && to < box.bottom &&
        svg("text", { x: at + 8, y: from + 4 }, formatCompact(item.after.tokens - item.before.tokens).replace("-", "−")));
    };
    fill(columns,
      ticks(0, ceiling, 2.5, 1).map((value) => [svg("line", { class: "grid", x1: box.left, x2: box.right, y1: y(value), y2: y(value) }),
        svg("text", { x: box.left - 6, y: y(value) + 4, "text-anchor": "end" }, formatCompact(value))]),
      ticks(1, turns.length, (turns.length * pitch) / 90, 1).filter((turn) => xOf(turn) < box.right - 14 || pitch > 14).map((turn) =>
        svg("text", { x: xOf(turn) + pitch / 2, y: height - 2, "text-anchor": "middle" }, formatNumber(turn))),
      svg("text", { x: box.left - 6, y: box.bottom + 14, "text-anchor": "end" }, "kept"),
      svg("text", { x: box.left - 6, y: height - 2, "text-anchor": "end" }, "turn"),
      Object.entries(paths).map(([part, d]) => svg("path", { class: `columns part-${part}`, d })),
      limit && [svg("path", { class: "limit", d: limit }), windows.at(-1) &&
        svg("text", { class: "limit-label", x: (box.left + box.right) / 2, y: y(windows.at(-1)) - 5, "text-anchor": "middle" }, `window ${formatNumber(windows.at(-1))}`)],
      compressions.map(cutMark));
  }

  /** Shows the figures of one turn, and what it has of those before it. */
  function point(call) {
    if (!call || !box || call === pointed) return;
    pointed = call;
    const window = windowAt(page.trace, call);
    const parts = partsOfRequest(page.trace, call);
    fill(heading, el("h2", {}, `Context at turn ${call.turn}`), facts(history.name, fullness(call)));
    fill(legend, Object.entries(PARTS).map(([part, name]) =>
      el("span", { class: `part-${part}` }, name, " ", el("b", {}, formatCompact(Math.round(parts[part]))))));
    const left = Math.min(xOf(call.turn), box.right);
    build(cursor, { x: left - 2, y: 4, width: Math.max(widthOf([call]), 1) + 4, height: box.bottom + 13 }, []);

    const cells = {};
    for (const some of groups()) {
      const found = new Set(some.filter(({ turn }) => turn < call.turn).flatMap(({ brought }) => brought.map(window.fateOf)));
      // A turn is whole only if all of it is. Otherwise it counts as the best that is left of it.
      const fate = found.has("whole") && found.size > 1 ? "shortened" : Object.keys(FATES).find((each) => found.has(each));
      if (fate) cells[fate] = (cells[fate] ?? "") + rectangle(xOf(some[0].turn), box.bottom + 5, widthOf(some), 9);
    }
    fill(strip, Object.entries(cells).map(([fate, d]) => svg("path", { class: `cells fate-${fate}`, d })));
    fill(fates, el("span", {}, `What turn ${call.turn} has of the messages so far:`),
      fateCounts(window, [...window.view.map((index) => page.trace.messages[index].id), ...window.removed.keys()]));
  }

  function draw() {
    if (!history) return;
    node.hidden = !page.trace.histories.some((each) => each.turns.length);
    if (!history.turns.length || !plot.clientWidth) {
      [box, drawn] = [];
      fill(heading, el("h2", {}, "Context"), facts(history.name, "No model has been sent this history."));
      for (const part of [legend, fates, columns, strip]) fill(part);
      return cursor.removeAttribute("width");
    }
    const now = [history, plot.clientWidth, plot.clientHeight]; // An update makes new histories.
    if (!drawn?.every((each, i) => each === now[i])) {
      [drawn, pointed] = [now, null];
      drawColumns();
    }
    point(request);
  }

  new ResizeObserver(() => requestAnimationFrame(draw)).observe(node);
  return {
    node,
    show(...shown) {
      [page, history, request] = shown;
      draw();
    },
  };
}

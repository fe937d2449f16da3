// Puts a trace together in an element, and keeps its parts on the same row.

const TABS = { detail: "Detail", context: "Context", nodes: "By node", graph: "Graph" };
const REST = 4;

/**
 * Fills `host`, which gives it its size. Returns {update, setLive, show, destroy}.
 *
 * options.address: that of address.js, if this trace is to keep its place there.
 * options.keys: where it listens for its keys, such as `document`. By default, only inside itself.
 * options.live: whether the run is under way. The trace then follows it, until the reader picks a row.
 * options.watched: whether runs may yet come. It then opens at its end, with as much of the graph in sight as can be.
 * options.graphIn: an element of the host's to hold the graph, in place of the trace's own pane.
 * options.actions({kind, turn, handle, before, text}): the [{label, run}] to offer for a "turn" or a "user" message
 *   of the session's own history. `handle` is that of the reply or the message, and `before` that of the one before it.
 *   A compression offers those of the turn or the message that led to it.
 */
function mountTrace(host, { address, keys, live = false, watched = live, graphIn, actions } = {}) {
  const trace = new Trace();
  /** What the reader chose. With no step, the trace follows a live run, and opens a saved one where it matters most. */
  let state = { step: "", search: "", failed: "", view: "", tab: "" };
  let [story, steps, rows] = [[], [], []];
  let [current, chosen, filtered, shownInPane, frame] = [];
  let [stale, wasLive, restsUntil] = [false, watched, 0];

  const button = (attributes, onclick, ...text) => el("button", { type: "button", ...attributes, onclick }, text);
  const choices = (name, labels) => Object.entries(labels).map(([value, text], i) =>
    button({ "data-choice": `${name}=${i ? value : ""}` }, () => change({ [name]: i ? value : "" }), text));
  const box = el("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: () => find({ search: box.value }),
    onkeydown(event) {
      if (event.key === "Enter") move(event.shiftKey ? -1 : 1);
      if (event.key === "Escape") clear(event.preventDefault());
    } });
  const position = el("span", { class: "position", role: "status" });
  const failed = button({ class: "failed", "data-choice": "failed=1", title: "List only the failed calls" }, () => find({ failed: state.failed ? "" : "1" }));
  const follow = button({ class: "follow", "data-choice": "step=", title: "Follow the newest step" },
    () => (state.step ? change({ step: "" }) : go(current)), "Follow");
  const key = (name, meaning) => [el("kbd", {}, name), meaning];
  const pane = el("div", { class: "pane", tabindex: 0, role: "region", "aria-label": "The current row" });
  const [head, chart, list, mark] = [traceHead(), contextChart(), rowList(go), marker(pane)];
  const graph = graphPane(trace, nextVisit, watched);
  const root = el("div", { class: graphIn ? "trace without-graph" : "trace", tabindex: -1 }, head.node, chart.node,
    el("div", { class: "workspace" },
      el("section", { class: "list card", "aria-label": "The run" },
        el("div", { class: "bar" }, el("div", { class: "switch" }, choices("view", { turns: "Turns", steps: "Steps" })), failed, follow),
        el("div", { class: "bar" }, box, position, button({ "aria-label": "Previous" }, () => move(-1), "↑"), button({ "aria-label": "Next" }, () => move(1), "↓")),
        list.node),
      el("div", { class: "tabs" }, choices("tab", TABS),
        el("span", { class: "keys" }, key("t", "turn"), key("c", "compression"), key("f", "failure"))),
      pane, !graphIn && graph.node));
  fill(host, root);
  if (graphIn) fill(graphIn, graph.node);

  const byStep = () => state.view === "steps";
  const allRows = () => (byStep() ? steps : story);
  const placeOf = (row) => `${row.step.id + 1}${row.nth ? `.${row.nth + 1}` : ""}`;

  /** The row and the step that the state names. A link may be stale or mistyped, or ahead of the updates. */
  function locate() {
    const [number, nth = 1] = state.step.split(".").map(Number);
    const step = trace.steps[number - 1];
    if (step) return [byStep() ? step.plainRow : step.rows[nth - 1] ?? step.rows[0] ?? step.row, step];
    const all = rows.length ? rows : allRows();
    // Of branches that stopped together, the one that asks need not be the last.
    const asking = trace.runs.at(-1).status === "paused" && all.findLast((row) => row.items.some((item) => item.type === "event" && item.name === "question"));
    if (asking) return [asking, asking.step];
    if (wasLive) return [all.findLast((row) => row.items.length || row.step.status !== "unfinished") ?? all.at(-1), trace.steps.at(-1)];
    // What went wrong is what a reader of a stopped run came for.
    const row = all !== allRows() ? all[0] : trace.runs.at(-1).status === "finished" ? all.find((each) => each.call) ?? all[0]
      : byStep() ? all.findLast((each) => !each.step.scope) : all.at(-1);
    return [row, row.step];
  }

  /** Brings the tables' consequences, and then the filter, up to date. Gives whether the tables had changed. */
  function catchUp() {
    const changed = stale;
    if (stale) {
      trace.arrange();
      [story, steps, filtered, stale] = [storyRows(trace), stepRows(trace), null, false];
      for (const all of [story, steps]) {
        all.forEach((row, i) => Object.assign(row, { index: i, startsRun: trace.runs.length > 1 && all[i - 1]?.step.run !== row.step.run }));
      }
    }
    const filter = JSON.stringify([state.view, state.failed, state.search]);
    if (filter !== filtered) {
      const pattern = patternFor(state.search);
      for (const row of allRows()) row.snippet = pattern && matchIn(trace, row, pattern);
      rows = pattern || state.failed ? allRows().filter((row) => (!pattern || row.snippet !== null) && (!state.failed || row.items.some(isFailure))) : allRows();
      filtered = filter;
    }
    return changed;
  }

  function draw({ moved = false, changed = false } = {}) {
    changed = catchUp() || changed;
    const page = { trace, live, pattern: patternFor(state.search), goTo };
    [current, chosen] = story.length ? locate() : [];
    const failures = trace.items.filter(isFailure).length;
    fill(failed, `${formatNumber(failures)} failed`).hidden = !failures && !state.failed;
    follow.hidden = !live;
    root.dataset.tab = state.tab;
    if (box.value !== state.search) box.value = state.search;
    for (const each of root.querySelectorAll("[data-choice]")) {
      const [name, value] = each.dataset.choice.split("=");
      each.ariaPressed = String(state[name] === value);
    }
    const nth = rows.indexOf(current) + 1;
    fill(position, rows === allRows() || !story.length ? "" : nth ? `${formatNumber(nth)} of ${formatNumber(rows.length)}` : `${formatNumber(rows.length)} found`);
    const request = current && requestOf(trace, current);
    if (current) {
      head.show(page, current.step, changed);
      chart.show(page, trace.historyOf(current.step), request);
      graph.show(chosen, live ? runningSteps(page) : []);
    }
    // These two scroll, so they come after what decides their height.
    list.show({ page, rows, current, byStep: byStep() }, { moved });
    if (current) drawPane(page, request, changed);
  }

  /** Only if it would differ, since the reader may have unfolded or selected something in it. */
  function drawPane(page, request, changed) {
    const place = [state.tab, state.view, state.search, placeOf(current), state.step].join("\n");
    const content = state.tab === "nodes" ? [changed ? {} : shownInPane?.content[0]] : state.tab === "context" ? [request]
      : [current.step, statusOf(page, current.step), ...current.items, ...current.steps, trace.historyOf(current.step).compressions.length];
    const isElsewhere = place !== shownInPane?.place;
    if (!isElsewhere && content.length === shownInPane.content.length && content.every((each, i) => each === shownInPane.content[i])) return;
    shownInPane = { place, content };
    const scrolled = isElsewhere ? 0 : pane.scrollTop;
    fill(pane, state.tab === "nodes" ? nodesPane(page) : state.tab === "context" ? contextPane(page, request)
      : rowDetail(page, current, chosen, hostButtons())).scrollTop = scrolled;
    const ranges = mark(page.pattern);
    const first = ranges.find((range) => range.startContainer.parentElement.closest("pre")) ?? ranges[0];
    if (!first || !isElsewhere) return;
    const [outer, inner] = [pane, first].map((each) => each.getBoundingClientRect());
    if (inner.bottom > outer.bottom - 20) pane.scrollTop += inner.top - outer.top - outer.height / 3;
  }

  /** To go back before a compression is to go back before the message, or the calls, that filled the window. */
  function rowBefore(row) {
    if (!row.compression) return row;
    const call = row.compression.history.turns[row.compression.turnsBefore - 1];
    if (trace.messages[call?.reply]?.tool_calls) return call.row;
    return story.find((each) => each.index > row.index && each.said) ?? row;
  }

  function hostButtons() {
    const { call, said, step, items } = rowBefore(current);
    const item = said ?? items.find((each) => each.type === "message" && each.message === call?.reply);
    if (!actions || step.history || !item) return null;
    const message = trace.message(item.message);
    const target = { kind: call ? "turn" : "user", turn: call?.turn ?? item.turnsBefore + 1, handle: handleOf(message),
      before: item.before ? `m${item.before}` : null, text: message.content };
    return actions(target).map(({ label: text, run }) => button({}, () => run(target), text));
  }

  /** After a drawing the page rests for longer than it took, so that typing and clicks get through a fast stream. */
  function drawSoon() {
    stale = true;
    frame ??= requestAnimationFrame((now) => {
      frame = null;
      if (now < restsUntil) return drawSoon();
      const began = performance.now();
      draw();
      restsUntil = live ? performance.now() + Math.min((performance.now() - began) * REST, 1000) : 0;
    });
  }

  function change(changes, { replace = false } = {}) {
    state = { ...state, ...changes };
    draw({ moved: true });
    address?.set(state, { replace });
  }

  function go(row, options) {
    if (row) change({ step: placeOf(row) }, options);
  }

  /** To the row of an item or a step, which may have been drawn before the last update. */
  function goTo(target, tab = state.tab) {
    if (catchUp()) draw({ changed: true });
    const now = (target.type ? trace.items : trace.steps)[target.id];
    const step = target.type ? trace.steps[now.step] : now;
    // A result has no row of its own in the story.
    const row = now.row ?? trace.items.find((item) => item.result?.message === now.message)?.row;
    change({ step: byStep() || !row || (!target.type && row.step !== step) ? String(step.id + 1) : placeOf(row), tab });
  }

  /** Goes `by` places among some rows, of which the current one need not be one. A search goes round. */
  function move(by, test) {
    if (stale) draw();
    if (!current) return;
    const among = test ? allRows().filter(test) : rows;
    const ahead = by > 0 ? among.filter(({ index }) => index > current.index) : among.filter(({ index }) => index < current.index).reverse();
    const round = !test && rows !== allRows() && Math.abs(by) === 1 ? among.at(by > 0 ? 0 : -1) : undefined;
    go(ahead[Math.min(Math.abs(by), ahead.length) - 1] ?? round, { replace: true });
  }

  /** Changes the filter, and goes to the first row that passes it unless the current one does. */
  function find(changes) {
    if (stale) draw();
    state = { ...state, ...changes, ...(changes.search && { tab: "" }) };
    catchUp();
    const row = rows.includes(current) ? current : rows[0] ?? current;
    change(row ? { step: placeOf(row) } : {}, { replace: true });
  }

  function clear() {
    if (state.search || state.failed) find({ search: "", failed: "" });
    list.node.focus({ preventScroll: true });
  }

  function nextVisit(place) {
    const visits = trace.order.filter((step) => nodeKey(step) === nodeKey({ ...place, agent: chosen.agent }));
    const next = visits.find((step) => step.position > chosen.position) ?? visits[0];
    if (next) goTo(next);
  }

  const holds = (test) => (row) => row.items.some(test);
  const jumps = { t: holds(isTurn), c: holds((item) => item.type === "compression"), f: holds(isFailure) };
  const KEYS = {
    ArrowRight: () => move(1), ArrowLeft: () => move(-1), j: () => move(1), k: () => move(-1), "/": () => box.select(), Escape: clear,
    v: () => change({ view: byStep() ? "" : "steps" }), w: () => change({ tab: state.tab === "context" ? "" : "context" }),
    ...Object.fromEntries(Object.entries(jumps).flatMap(([name, test]) => [[name, () => move(1, test)], [name.toUpperCase(), () => move(-1, test)]])),
  };
  // Elsewhere, these scroll.
  const LIST_KEYS = {
    ArrowDown: () => move(1), ArrowUp: () => move(-1), PageDown: () => move(10), PageUp: () => move(-10),
    Home: () => move(-Infinity), End: () => move(Infinity),
  };
  const mounted = new AbortController();
  (keys ?? root).addEventListener("keydown", (event) => {
    const { target } = event;
    const isAnothers = target.closest?.("input, textarea, select, [contenteditable]") || (target.closest?.(".trace") ?? root) !== root;
    if (event.defaultPrevented || isAnothers || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = KEYS[event.key] ?? ((target === list.node || target === document.body) && LIST_KEYS[event.key]);
    if (!action) return;
    event.preventDefault();
    action();
    // The focus may have been on something that was drawn anew, and the next key must come here too.
    if (!keys && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
  }, { signal: mounted.signal });
  // What the reader unfolds is marked too.
  new MutationObserver(() => state.search && mark(patternFor(state.search))).observe(pane, { childList: true, subtree: true });

  const unwatch = address?.watch(Object.keys(state), () => {
    const named = Object.fromEntries(Object.keys(state).map((name) => [name, address.get(name) ?? ""]));
    if (Object.keys(state).every((name) => named[name] === state[name])) return;
    state = { ...named, view: address.oneOf("view", ["steps"]) ?? "", tab: address.oneOf("tab", Object.keys(TABS).slice(1)) ?? "", failed: named.failed && "1" };
    draw({ moved: true });
  });
  draw();

  return {
    /** Takes an update from `TraceBuilder`. However many come, the trace is drawn at most once a frame. */
    update(update) {
      trace.apply(update);
      drawSoon();
    },
    /** Says whether the run is under way. */
    setLive(isLive) {
      if (isLive === live) return;
      [live, wasLive, restsUntil] = [isLive, true, 0];
      drawSoon();
    },
    /** Goes to a message of the session's own history, such as "m12", or an event's `seq`. Gives whether there is one. */
    show(place) {
      draw();
      const item = typeof place === "string" ? trace.histories[0]?.entered.get(Number(place.slice(1)))
        : trace.items.find(({ seq }) => seq === place) ?? trace.steps.findLast(({ seq }) => seq < place);
      if (item) goTo(item);
      return Boolean(item);
    },
    destroy() {
      cancelAnimationFrame(frame);
      mounted.abort();
      unwatch?.();
      list.destroy();
      mark(null);
      for (const node of [root, graph.node]) node.remove();
    },
  };
}

// Puts the trace together, and keeps its parts on the same step.

{
  const everyStep = trace.steps.map((_, index) => ({ index }));
  let rows = everyStep;
  let current = 0;
  let query = "";

  const graph = graphSection((place) => {
    const key = nodeKey({ ...place, agent: trace.steps[current].agent });
    const visits = everyStep.filter(({ index }) => nodeKey(trace.steps[index]) === key);
    go((visits.find(({ index }) => index > current) ?? visits[0])?.index);
  });
  const context = contextSection(go);
  const list = stepList(go, highlight);
  const detail = el("div", { id: "detail", tabindex: 0, role: "region", "aria-label": "The current step" });
  const position = el("span", { id: "position", class: "muted", role: "status" });
  const box = el("input", { type: "search", placeholder: "Search the run", "aria-label": "Search", oninput: filter,
    onkeydown(event) {
      if (event.key === "Enter") move(event.shiftKey ? -1 : 1);
      if (event.key === "Escape") list.focus();
    } });
  const key = (name) => el("kbd", {}, name);
  const stepper = el("section", { id: "stepper", class: "card", "aria-label": "Steps" },
    el("div", { class: "controls" }, box,
      el("button", { type: "button", "aria-label": "Previous step", onclick: () => move(-1) }, "←"),
      el("button", { type: "button", "aria-label": "Next step", onclick: () => move(1) }, "→"), position,
      el("span", { class: "keys muted" }, key("t"), " turn ", key("c"), " compression ", key("/"), " search")),
    list, detail);

  function go(index) {
    if (index === undefined) return;
    current = index;
    fill(detail, stepDetail(index, query)).scrollTop = 0;
    fill(position, `Step ${formatNumber(index + 1)} of ${formatNumber(everyStep.length)}`,
      query && ` · ${plural(rows.length, "step")} found`);
    list.show(rows, index);
    graph.show(index);
    context.show(index);
  }

  /** Goes `by` places among some steps, of which the current one need not be one. */
  function move(by, among = rows.map((row) => row.index)) {
    const ahead = by > 0 ? among.filter((index) => index > current) : among.filter((index) => index < current).reverse();
    go(ahead[Math.min(Math.abs(by), ahead.length) - 1]);
  }

  function filter() {
    query = box.value;
    rows = query ? search(query) : everyStep;
    go(rows.some((row) => row.index === current) ? current : rows[0]?.index ?? current);
  }

  function highlight() {
    const found = globalThis.Highlight && new Highlight();
    if (!found) return;
    for (const root of query ? [list, detail] : []) {
      const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
      for (let node; (node = texts.nextNode());) {
        for (const { index, 0: text } of node.data.matchAll(patternFor(query, "g"))) {
          if (found.size > 2000) break;
          found.add(new StaticRange({ startContainer: node, startOffset: index, endContainer: node,
            endOffset: index + text.length }));
        }
      }
    }
    CSS.highlights.set("found", found);
  }
  new MutationObserver(highlight).observe(detail, { childList: true, subtree: true });

  const stepsOf = (items) => items.map((item) => item.step);
  const KEYS = {
    ArrowRight: () => move(1), ArrowLeft: () => move(-1), j: () => move(1), k: () => move(-1),
    t: () => move(1, stepsOf(turns)), T: () => move(-1, stepsOf(turns)),
    c: () => move(1, stepsOf(compressions)), C: () => move(-1, stepsOf(compressions)), "/": () => box.focus(),
  };
  // Elsewhere, these scroll.
  const LIST_KEYS = {
    ArrowDown: () => move(1), ArrowUp: () => move(-1), PageDown: () => move(10), PageUp: () => move(-10),
    Home: () => move(-Infinity), End: () => move(Infinity),
  };
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.target === box || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = KEYS[event.key] ?? (event.target === list && LIST_KEYS[event.key]);
    if (!action) return;
    event.preventDefault();
    action();
  });

  document.querySelector("main").append(headline(), el("div", { class: "workspace" }, graph, context, stepper),
    el("div", { class: "totals" }, nodesSection(), compressionsSection((index) => {
      go(index);
      stepper.scrollIntoView({ block: "nearest" });
    })));
  // What went wrong is what a reader of a stopped run came for.
  go(trace.runs.at(-1).status === "finished" ? turns[0]?.step ?? 0 : lastOutermost);
}

// The graph, with the path of the current run up to the current step.

/** Tells a node from its namesakes in other clusters and in sub-agents. */
const nodeKey = (step) => `${step.agent ?? ""}/${step.within ?? ""}/${step.node}`;
const linkId = (step) => `${step.within ?? ""}e${step.link}`;

/** Visits by node, so far and in all, and the links taken so far. A step that did not end is no visit. */
function pathTo(trace, { run, graph, agent, position: index }) {
  const path = { soFar: new Map(), inAll: new Map(), links: new Set() };
  const count = (visits, key) => visits.set(key, (visits.get(key) ?? 0) + 1);
  // A step comes before those that it ran, but takes its link after them.
  const around = (step, i) => i < index && step.lastInside >= index;
  trace.order.forEach((step, i) => {
    if (step.run !== run || step.agent !== agent) return;
    const drawn = i <= index && step.graph === graph;
    if (drawn && step.entries) for (const id of step.entries) path.links.add(id);
    if (!step.next) return;
    count(path.inAll, nodeKey(step));
    if (i <= index) count(path.soFar, nodeKey(step));
    if (drawn && !around(step, i)) path.links.add(linkId(step));
  });
  return path;
}

/** The steps under way, each with the link that led to it. Branches may have several at once. */
function runningSteps(page) {
  const { order } = page.trace;
  const from = order.findLastIndex((step) => !step.scope);
  return order.slice(from).filter((step) => statusOf(page, step) === "running").map((step) => {
    const before = order.findLast((each) => each.position < step.position && each.scope === step.scope);
    return { step, link: before?.next === step.node && linkId(before) };
  });
}

const visitsText = (path, name) => `${formatNumber(path.soFar.get(name) ?? 0)}/${formatNumber(path.inAll.get(name) ?? 0)}`;

function drawnGraph(graph, onNode, whole) {
  const parts = partsOf(graph);
  const links = parts.flatMap(([within, { edges }]) => edges.map((_, i) => `${within}e${i}`));
  const places = new Map(parts.flatMap(([within, { nodes }]) =>
    nodes.map(({ name, kind }, i) => [`${within}n${i}`, { within, node: name, kind }])));
  let last;
  const view = graphView(graph.picture, {
    whole,
    onNode: (id) => places.has(id) && onNode({ within: places.get(id).within, node: places.get(id).node }),
    onLayout: () => last && light(...last),
  });
  /** Returns the id of the step's node. */
  function light(step, path, running) {
    const keyOf = (place) => nodeKey({ ...place, agent: step.agent });
    const [currentId] = [...places].find(([, place]) => keyOf(place) === nodeKey(step)) ?? [];
    const current = currentId && view.standIn(currentId);
    running = running.filter((each) => each.step.graph === step.graph);
    const busy = new Set([...places].filter(([, place]) => running.some((each) => nodeKey(each.step) === keyOf(place)))
      .map(([id]) => view.standIn(id)));
    for (const [id, place] of places) {
      const box = view.part(id);
      if (!box) continue;
      box.classList.toggle("current", box === current);
      box.classList.toggle("running", busy.has(box));
      box.classList.toggle("failed", box === current && step.status === "failed");
      const unvisited = !path.soFar.has(keyOf(place)) && id !== currentId && !busy.has(box) && !step.within?.startsWith(`${id}p`);
      for (const part of [box, view.part(`${id}end`)]) part?.classList.toggle("unvisited", unvisited);
      if (place.kind === "end") continue;
      const { right, top } = view.corners(box);
      const text = visitsText(path, keyOf(place));
      const across = text.length * 7 + 12;
      fill(box.querySelector(".visits") ?? box.appendChild(svg("g", { class: "visits" })),
        svg("rect", { x: right - across + 5, y: top - 7, width: across, height: 16, rx: 8 }),
        svg("text", { x: right - across / 2 + 5, y: top + 5, "text-anchor": "middle" }, text));
    }
    for (const id of links) {
      view.part(id)?.classList.toggle("current", id === linkId(step) || running.some((each) => each.step === step && each.link === id));
      view.part(id)?.classList.toggle("unvisited", !path.links.has(id));
    }
    return currentId;
  }
  return { node: view.node, show: (...shown) => view.follow(light(...(last = shown))) };
}

function textGraph(graph, onNode) {
  const list = el("div", { class: "node-list" });
  const described = partsOf(graph).flatMap(([within, { nodes }, path]) =>
    nodes.filter((node) => node.kind !== "end").map(({ name }) => [path + name, { within, node: name }]));
  const rows = described.map(([name, place]) => ({ name, place, button: list.appendChild(
    el("button", { type: "button", onclick: () => onNode(place) })) }));
  function show(step, path) {
    for (const { name, place, button } of rows) {
      const key = nodeKey({ ...place, agent: step.agent });
      fill(button, name, el("b", {}, visitsText(path, key))).setAttribute("aria-current", String(key === nodeKey(step)));
    }
  }
  return { show, node: el("div", {}, list, graph.text && [el("pre", { class: "drawing", tabindex: 0 }, graph.text),
    note("With the viz extra installed, this is a picture.")]) };
}

/** Returns {node, show(step, running)}. */
function graphPane(trace, onNode, whole) {
  const graphs = [];
  const [heading, holder] = [el("h2", {}, "Path"), el("div", { class: "holder" })];
  const node = el("section", { class: "path", "aria-label": "Path" },
    el("header", {}, heading, el("span", { title: "Visits so far, of all in the run. Click a node for its next visit." }, "visits so far / in all")), holder);
  function show(step, running) {
    if (!("graph" in step)) return;
    const described = trace.graphs[step.graph];
    const graph = (graphs[step.graph] ??= ("text" in described ? textGraph : drawnGraph)(described, onNode, whole));
    if (holder.firstChild !== graph.node) fill(holder, graph.node);
    graph.show(step, pathTo(trace, step), running);
    fill(heading, step.agent ? `Path of ${step.agent}` : "Path");
  }
  return { node, show };
}

// The graph, with the path of the current run up to the current step.

/** Tells a node from its namesakes in other clusters and in sub-agents. */
const nodeKey = (step) => `${step.agent ?? ""}/${step.within ?? ""}/${step.node}`;
const linkId = (step) => `${step.within ?? ""}e${step.link}`;

/** Visits by node, so far and in all, and the links taken so far. A step that did not end is no visit. */
function pathTo(index) {
  const { run, graph, agent } = trace.steps[index];
  const path = { soFar: new Map(), inAll: new Map(), links: new Set() };
  const count = (visits, key) => visits.set(key, (visits.get(key) ?? 0) + 1);
  // A step comes before those that it ran, but takes its link after them.
  const around = (step, i) => i < index && step.lastInside >= index;
  trace.steps.forEach((step, i) => {
    if (step.run !== run || step.agent !== agent) return;
    const drawn = i <= index && step.graph === graph;
    if (drawn && step.entries) for (const id in step.entries) path.links.add(id);
    if (!step.next) return;
    count(path.inAll, nodeKey(step));
    if (i <= index) count(path.soFar, nodeKey(step));
    if (drawn && !around(step, i)) path.links.add(linkId(step));
  });
  return path;
}

const visitsText = (path, name) => `${formatNumber(path.soFar.get(name) ?? 0)}/${formatNumber(path.inAll.get(name) ?? 0)}`;

function drawnGraph(graph, picture, onNode) {
  const byId = new Map([...picture.querySelectorAll("[data-id]")].map((part) => [part.dataset.id, part]));
  const parts = partsOf(graph);
  const links = parts.flatMap(([within, { edges }]) => edges.map((_, i) => `${within}e${i}`));
  // A cluster has no start or finish of its own.
  const boxes = parts.flatMap(([within, { nodes }]) => nodes.flatMap(({ name, kind }, i) => {
    const box = byId.get(`${within}n${i}`);
    box?.addEventListener("click", () => onNode({ within, node: name }));
    return box ? { within, node: name, box, counter: kind !== "end" && box.appendChild(svg("g", { class: "visits" })) } : [];
  }));
  function show(step, path) {
    for (const { box, counter, ...place } of boxes) {
      const name = nodeKey({ ...place, agent: step.agent });
      box.classList.toggle("current", name === nodeKey(step));
      const unvisited = !path.soFar.has(name) && name !== nodeKey(step) && !step.within?.startsWith(`${box.dataset.id}p`);
      for (const part of [box, byId.get(`${box.dataset.id}end`)]) part?.classList.toggle("unvisited", unvisited);
      if (!counter) continue;
      const { x, y, width } = box.querySelector("path, polygon").getBBox();
      const text = visitsText(path, name);
      const across = text.length * 7 + 12;
      fill(counter, svg("rect", { x: x + width - across + 5, y: y - 7, width: across, height: 16, rx: 8 }),
        svg("text", { x: x + width - across / 2 + 5, y: y + 5, "text-anchor": "middle" }, text));
    }
    for (const id of links) {
      byId.get(id).classList.toggle("current", id === linkId(step));
      byId.get(id).classList.toggle("unvisited", !path.links.has(id));
    }
  }
  if (parts.length > 1) picture.style.minWidth = `${picture.viewBox.baseVal.width * 0.75}px`;
  return { node: el("div", { class: parts.length > 1 ? "graph nested" : "graph" }, picture), show };
}

function textGraph(graph, onNode) {
  const list = el("div", { class: "node-list" });
  const described = partsOf(graph).flatMap(([within, { nodes }, path]) =>
    nodes.filter((node) => node.kind !== "end").map(({ name }) => [path + name, { within, node: name }]));
  const walked = trace.steps.filter((step) => step.next && !step.scope && trace.graphs[step.graph] === graph);
  const places = new Map([...described, ...walked.map(({ node }) => [node, { node }])]);
  places.delete("start");
  const rows = [...places].map(([name, place]) => ({ name, place, button: list.appendChild(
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

/** Scrolls the holder, and not the page, to a node that is out of sight. */
function reveal(holder, node) {
  const [outer, inner] = [holder, node].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) holder.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  if (inner.left < outer.left || inner.right > outer.right) holder.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
}

/** Returns the section, with `show(stepIndex)`. */
function graphSection(onNode) {
  const pictures = [...document.getElementById("pictures").children];
  const graphs = trace.graphs.map((graph, i) =>
    ("text" in graph ? textGraph(graph, onNode) : drawnGraph(graph, pictures[i].firstElementChild, onNode)));
  const holder = el("div", { class: "holder" });
  const node = section("graph", "Path", "Visits so far, of all in the run. Click a node for its next visit.", holder);
  return Object.assign(node, {
    show(index) {
      const step = trace.steps[index];
      const graph = graphs[step.graph];
      if (holder.firstChild !== graph.node) fill(holder, graph.node);
      graph.show(step, pathTo(index));
      fill(node.querySelector("h2"), step.agent ? `Path of ${step.agent}` : "Path");
      const current = holder.querySelector(".nested .node.current");
      if (current) reveal(holder, current);
    },
  });
}

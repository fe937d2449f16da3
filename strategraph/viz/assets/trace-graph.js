// The graph, with the path of the current run up to the current step.

/** Visits by node name, so far and in all, and the links taken so far. A step that did not end is no visit. */
function pathTo(index) {
  const { run, graph } = trace.steps[index];
  const path = { soFar: new Map(), inAll: new Map(), links: new Set() };
  const count = (visits, name) => visits.set(name, (visits.get(name) ?? 0) + 1);
  trace.steps.forEach((step, i) => {
    if (step.run !== run || !step.next) return;
    count(path.inAll, stepName(step));
    if (i > index) return;
    count(path.soFar, stepName(step));
    if (step.graph === graph) path.links.add(step.link);
  });
  return path;
}

const visitsText = (path, name) => `${formatNumber(path.soFar.get(name) ?? 0)}/${formatNumber(path.inAll.get(name) ?? 0)}`;

function drawnGraph(graph, picture, onNode) {
  const part = (id) => picture.querySelector(`[data-id="${id}"]`);
  const links = graph.edges.map((_, i) => part(`e${i}`));
  const boxes = graph.nodes.map(({ name, kind }, i) => {
    const box = part(`n${i}`);
    box.addEventListener("click", () => onNode(name));
    return { name, box, counter: kind !== "end" && box.appendChild(svg("g", { class: "visits" })) };
  });
  function show(step, path) {
    for (const { name, box, counter } of boxes) {
      box.classList.toggle("current", name === stepName(step));
      box.classList.toggle("unvisited", !path.soFar.has(name) && name !== stepName(step));
      if (!counter) continue;
      const { x, y, width } = box.querySelector("path, polygon").getBBox();
      const text = visitsText(path, name);
      const across = text.length * 7 + 12;
      fill(counter, svg("rect", { x: x + width - across + 5, y: y - 7, width: across, height: 16, rx: 8 }),
        svg("text", { x: x + width - across / 2 + 5, y: y + 5, "text-anchor": "middle" }, text));
    }
    links.forEach((link, i) => {
      link.classList.toggle("current", i === step.link);
      link.classList.toggle("unvisited", !path.links.has(i));
    });
  }
  return { node: el("div", { class: "graph" }, picture), show };
}

function textGraph(graph, onNode) {
  const list = el("div", { class: "node-list" });
  const names = new Set([...graph.nodes.filter((node) => node.kind !== "end").map((node) => node.name),
    ...trace.steps.filter((step) => step.next && trace.graphs[step.graph] === graph).map(stepName)]);
  names.delete("start");
  const rows = [...names].map((name) => ({ name, button: list.appendChild(
    el("button", { type: "button", onclick: () => onNode(name) })) }));
  function show(step, path) {
    for (const { name, button } of rows) {
      build(button, { "aria-current": String(name === stepName(step)) }, [name, el("b", {}, visitsText(path, name))]);
    }
  }
  return { show, node: el("div", {}, list, graph.text && [el("pre", { class: "drawing", tabindex: 0 }, graph.text),
    note("With the viz extra installed, this is a picture.")]) };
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
    },
  });
}

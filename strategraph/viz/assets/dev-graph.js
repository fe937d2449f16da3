// The graph's card: the path of the run, the graph as the file now has it, or what the last save changed.

/** Returns {node, path, show(agent, hasRun), showPath()}. `path` is for the trace to fill. */
function graphCard() {
  const [path, other] = [el("div", { class: "held" }), el("div", { class: "held" })];
  const tabs = el("div", { class: "switch" });
  const node = el("section", { class: "graph-card card", "aria-label": "The graph" }, tabs, path, other);
  let agent, hasRun, version, drawn;
  let wanted = "path";

  const drawing = ({ picture, text }) => (picture ? graphView(picture, { whole: true }).node : el("pre", { class: "drawing", tabindex: 0 }, text));
  const changeLine = (line) => el("li", { class: line.match(/^(added|removed)/)?.[0] ?? "changed", title: line }, line);
  const VIEWS = {
    graph: () => drawing(agent.graph),
    changes: () => [drawing(agent.diff), agent.diff.picture && el("ul", { class: "changes", tabindex: 0 }, agent.changes.map(changeLine))],
    invalid: () => drawing(agent.invalid),
  };

  function draw() {
    const offered = { path: hasRun && "Run", graph: "Graph", changes: !agent.problem && agent.changes?.length && plural(agent.changes.length, "change"),
      invalid: agent.invalid && "Invalid" };
    const view = offered[wanted] ? wanted : hasRun ? "path" : "graph";
    const now = JSON.stringify([view, version, hasRun]);
    if (now === drawn) return;
    drawn = now;
    fill(tabs, Object.entries(offered).map(([name, text]) => Boolean(text) &&
      action(text, () => draw(wanted = name), { "aria-pressed": String(name === view) })));
    path.hidden = !(other.hidden = view === "path");
    fill(other, VIEWS[view]?.());
  }

  return {
    node,
    path,
    show(...shown) {
      [agent, hasRun] = shown;
      if (version !== undefined && agent.version !== version) {
        wanted = agent.invalid ? "invalid" : "changes";
      }
      version = agent.version;
      draw();
    },
    showPath() {
      wanted = "path";
    },
  };
}

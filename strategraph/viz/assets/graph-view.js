// A drawn graph to zoom, pan and fold. It needs dom.js and graph.css, and fills the height of its parent.

/**
 * `data` is from `view_data` in graph_view.py, and ids are those of `clustered` in diagram.py.
 * `onNode(id)` hears of a click on a node. `onLayout()` hears that the shapes were replaced, and may mark them again.
 * `whole` is for a graph that is watched more than read: it shrinks further before it has to be panned.
 */
function graphView(data, { onNode, onLayout, whole = false } = {}) {
  // In pixels a point. A graph opens whole, unless that would make it smaller than LEGIBLE.
  const [LEGIBLE, READING, NATURAL, LARGEST] = [whole ? 0.36 : 0.55, 0.9, 4 / 3, 5];
  const [STEP, NUDGE, MARGIN] = [1.25, 60, 24];
  let layout, parts, followed, drag;
  let [x, y, scale] = [0, 0, 1];
  /** "opening" and "fit" choose the scale anew when the size or the layout changes. "free" keeps the reader's. */
  let mode = "opening";

  const canvas = svg("g");
  const stage = svg("svg", { class: "graph", tabindex: 0, role: "group",
    "aria-label": "The graph. Plus and minus zoom, 0 fits, and Shift with an arrow pans." }, canvas);
  const button = (text, title, onclick) => el("button", { type: "button", title, "aria-label": title, onclick }, text);
  const foldAll = el("button", { type: "button", onclick: () => show(nearest(layout.open.length ? [] : fullest().open)) });
  const key = el("dl", { class: "graph-key" });
  const problems = el("ul", { class: "graph-problems" });
  const node = el("div", { class: "graph-view" }, stage, problems, key,
    el("div", { class: "graph-tools" }, foldAll, button("−", "Zoom out (−)", () => zoom(1 / STEP)),
      button("+", "Zoom in (+, or Ctrl and the wheel)", () => zoom(STEP)), button("Fit", "Fit (0)", fit)));

  const room = () => [stage.clientWidth, stage.clientHeight];
  const fitting = () => Math.min(NATURAL, ...room().map((length, axis) => length / layout.size[axis]));
  const fullest = () => data.layouts.reduce((a, b) => (b.open.length > a.open.length ? b : a));
  const outerOf = (id) => id.slice(0, Math.max(id.lastIndexOf("p"), 0));
  /** The node itself, or the folded one that hides it. */
  const standIn = (id) => id && (parts.get(id) ?? standIn(outerOf(id)));

  /** Centres what fits, and lets what does not go no further than a little past its edge. */
  function moveTo(...wanted) {
    [x, y] = room().map((length, axis) => {
      const spare = length - layout.size[axis] * scale;
      return spare > -0.5 ? spare / 2 : Math.max(spare - MARGIN, Math.min(MARGIN, wanted[axis]));
    });
    canvas.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    stage.classList.toggle("pannable", scale > fitting() * 1.001);
  }

  /** About a point, or else about the middle with the followed node kept in view. */
  function zoom(factor, point) {
    const [before, [aboutX, aboutY]] = [scale, point ?? room().map((length) => length / 2)];
    [mode, scale] = ["free", Math.max(Math.min(scale * factor, LARGEST), Math.min(fitting(), LEGIBLE))];
    moveTo(aboutX - (aboutX - x) * scale / before, aboutY - (aboutY - y) * scale / before);
    if (!point) reveal(standIn(followed));
  }

  function fit() {
    mode = "fit";
    arrange();
  }

  function arrange() {
    if (!stage.clientWidth || !stage.clientHeight) return;
    if (mode !== "free") scale = mode === "opening" && fitting() < LEGIBLE ? READING : fitting();
    moveTo(x, y);
  }

  /** Centres a shape that is out of sight, as far as that shows no less of the frame around it. */
  function reveal(part, evenInSight = false) {
    if (!part || !stage.clientWidth) return;
    const around = parts.get(`${outerOf(part.dataset.id)}frame`) ?? canvas;
    const [view, shape, frame] = [stage, part, around].map((each) => each.getBoundingClientRect());
    function shift(from, to) {
      if (!evenInSight && shape[from] >= view[from] && shape[to] <= view[to]) return 0;
      const centred = (view[from] + view[to] - shape[from] - shape[to]) / 2;
      return [view[from] - frame[from], centred, view[to] - frame[to]].sort((a, b) => a - b)[1];
    }
    moveTo(x + shift("left", "right"), y + shift("top", "bottom"));
  }

  /** The layout that differs least from having these subgraphs open. */
  function nearest(open, among = data.layouts) {
    const distance = (each) => each.open.length + open.length - 2 * each.open.filter((id) => open.includes(id)).length;
    return among.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  }

  function toggle(id) {
    const opening = !layout.open.includes(id);
    const wanted = opening ? [...layout.open, id] : layout.open.filter((each) => !`${each}p`.startsWith(`${id}p`));
    const around = wanted.filter((each) => id.startsWith(`${each}p`));
    const possible = data.layouts.filter(({ open }) =>
      open.includes(id) === opening && around.every((each) => open.includes(each)));
    const before = parts.get(id).getBoundingClientRect();
    show(nearest(wanted, possible));
    // The node stays under the pointer, as far as the edges allow.
    const after = parts.get(id).getBoundingClientRect();
    moveTo(x + before.x - after.x, y + before.y - after.y);
    if (opening) reveal(parts.get(`${id}frame`));
    reveal(parts.get(id));
    parts.get(id).querySelector(".fold").focus({ preventScroll: true });
  }

  /** Read from the outline's points, since a view that is not on show cannot be measured. */
  function corners(box) {
    const outline = box.querySelector("path, polygon");
    const numbers = (outline.getAttribute("d") ?? outline.getAttribute("points")).match(/-?[\d.]+/g).map(Number);
    const [xs, ys] = [0, 1].map((axis) => numbers.filter((_, i) => i % 2 === axis));
    return { left: Math.min(...xs), right: Math.max(...xs), top: Math.min(...ys) };
  }

  function foldButton(id, box) {
    const { left, top } = corners(box);
    const open = layout.open.includes(id);
    const label = `${open ? "Fold" : "Unfold"} ${box.querySelector("[font-weight]").textContent}`;
    return svg("g", { class: "fold", transform: `translate(${left - 1} ${top + 1})`, tabindex: 0, role: "button",
      "aria-label": label, "aria-expanded": String(open) },
    svg("title", {}, label), svg("circle", { r: 9 }), svg("polyline", { points: open ? "-4,-2 0,2.5 4,-2" : "-2,-4 2.5,0 -2,4" }));
  }

  function draw(next) {
    const made = ([tag, attributes, ...children]) =>
      svg(tag, attributes, children.map((child) => (Array.isArray(child) ? made(child) : child)));
    layout = next;
    fill(canvas, made(layout.drawing));
    parts = new Map([...canvas.querySelectorAll("[data-id]")].map((part) => [part.dataset.id, part]));
    for (const id of fullest().open) parts.get(id)?.append(foldButton(id, parts.get(id)));
    fill(key, layout.key.map(([sign, meaning]) => el("div", {}, el("dt", {}, sign), el("dd", {}, meaning))));
    fill(problems, data.problems.map((text) => el("li", {}, `! ${text}`)));
    fill(foldAll, layout.open.length ? "Fold all" : "Unfold all").hidden = data.layouts.length === 1;
  }

  function show(next) {
    draw(next);
    onLayout?.();
    arrange();
    reveal(standIn(followed) || parts.get("n0"));
  }

  stage.addEventListener("click", ({ target }) => {
    if (drag?.moved) return;
    const box = target.closest(".node");
    if (!box) return;
    const { id } = box.dataset;
    // Where a click on a node has another meaning, only its button folds it.
    if (target.closest(".fold") || (!onNode && box.querySelector(".fold"))) toggle(id);
    else onNode?.(id);
  });
  stage.addEventListener("pointerdown", (event) => {
    if (event.isPrimary && event.button === 0) drag = { from: [event.clientX, event.clientY], at: [x, y], held: true };
  });
  stage.addEventListener("pointermove", (event) => {
    if (!drag?.held || !event.isPrimary || !event.buttons) return;
    const [across, down] = [event.clientX - drag.from[0], event.clientY - drag.from[1]];
    if (!(drag.moved ||= Math.hypot(across, down) > 4)) return;
    stage.setPointerCapture(event.pointerId);
    moveTo(drag.at[0] + across, drag.at[1] + down);
  });
  stage.addEventListener("pointerup", () => drag && (drag.held = false));
  stage.addEventListener("wheel", (event) => {
    const [across, down] = [event.deltaX, event.deltaY].map((delta) => (event.deltaMode ? delta * 20 : delta));
    const [{ left, top }, before] = [stage.getBoundingClientRect(), [x, y]];
    const zooms = event.ctrlKey || event.metaKey;
    if (zooms) zoom(Math.exp(-Math.max(-25, Math.min(25, down)) / 100), [event.clientX - left, event.clientY - top]);
    else moveTo(x - across, y - down);
    // At the graph's edge, the wheel scrolls the page.
    if (zooms || x !== before[0] || y !== before[1]) event.preventDefault();
  }, { passive: false });

  const KEYS = { "+": () => zoom(STEP), "=": () => zoom(STEP), "-": () => zoom(1 / STEP), 0: fit };
  const ARROWS = { ArrowLeft: [NUDGE, 0], ArrowRight: [-NUDGE, 0], ArrowUp: [0, NUDGE], ArrowDown: [0, -NUDGE] };
  node.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    // Plain arrows are left to a page that steps through a run.
    const nudge = (event.shiftKey || !followed) && ARROWS[event.key];
    if (nudge) moveTo(x + nudge[0], y + nudge[1]);
    else if (KEYS[event.key]) KEYS[event.key]();
    else if (event.target.matches(".fold") && ["Enter", " "].includes(event.key)) toggle(event.target.parentNode.dataset.id);
    else return;
    event.preventDefault();
  });
  stage.addEventListener("focusin", ({ target }) => target.matches(".fold:focus-visible") && reveal(target.parentNode));
  new ResizeObserver(() => {
    arrange();
    if (followed || mode === "opening") reveal(standIn(followed ?? "n0"), mode === "opening");
  }).observe(stage);

  draw(data.layouts[0]);
  return {
    node,
    standIn,
    corners,
    /** The shape with that id, unless it is folded away. */
    part: (id) => parts.get(id),
    focus: () => stage.focus({ preventScroll: true }),
    /** Brings a node into view, and keeps it there as the reader zooms. */
    follow(id) {
      reveal(standIn(followed = id));
    },
    /** Shows another picture, such as a diff, at the same zoom. */
    update(next) {
      data = next;
      show(data.layouts[0]);
    },
  };
}

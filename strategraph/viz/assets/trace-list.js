// The list of steps. Only the rows in sight exist, so its cost does not depend on the run's length.

const ROW_HEIGHT = 46;

/** The one line that says most about a step. */
function gist(step) {
  const [compression] = itemsOf(step, "compression");
  const tools = itemsOf(step, "tool");
  const said = step.output_message ?? itemsOf(step, "message").at(-1)?.message;
  if (step.error) return `${step.error.type}: ${step.error.message}`;
  if (step.status === "paused") return itemsOf(step, "event").findLast((item) => item.data.text)?.data.text ?? "";
  if (compression) return shrinkage(compression);
  if (tools.length) return tools.map(callText).join(", ");
  if (!isAbsent(said)) return messageText(messageAt(said));
  if ("output" in step) return outputText(step);
  if (step.status) return ENDINGS[step.status] ?? step.status;
  return step.too_big ? "too big" : itemsOf(step, "event")[0]?.name ?? `→ ${step.next}`;
}

function stepRow({ index, snippet }, position, attributes) {
  const step = trace.steps[index];
  const kind = graphOf(step).nodes.find((node) => node.name === step.node)?.kind ?? "custom";
  // The indent says whose step it is, but not of which branch or sub-agent.
  const branch = step.scope && `${step.agent ?? ""}${step.scope.match(/\[\d+\]/g)?.join("") ?? ""}`;
  const startsRun = trace.runs.length > 1 && trace.steps[index - 1]?.run !== step.run;
  return el("div", { ...attributes, id: `step-${index + 1}`, role: "option", class: `row kind-${kind}`,
    "aria-posinset": position + 1, style: { top: `${position * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px`,
      "--depth": String(Math.min(depthOf(step), 4)) } },
    el("span", { class: "number" }, index + 1),
    el("span", { class: "name" }, el("b", {}, step.node)),
    el("span", { class: "gist" },
      branch && el("span", { class: "branch" }, shorten(branch, 16)),
      startsRun && badge(`run ${step.run + 1}`, "accent"),
      step.items.some((item) => item.name === "run_resumed") && badge("resumed", "accent"),
      step.status && step.status !== "finished" ? badge(step.status, hasFailed(step) ? "bad" : "accent")
        : (step.error || step.items.some((item) => item.is_error)) && badge("error", "bad"),
      el("span", { class: "preview" }, snippet ?? cut(gist(step), 120))));
}

/** Returns the list, with `show(rows, currentStepIndex)`. A row is {index, snippet}. */
function stepList(onPick, onDrawn) {
  const canvas = el("div");
  const list = el("div", { id: "steps", role: "listbox", tabindex: 0, "aria-label": "Steps", onscroll: draw }, canvas);
  let rows = [];
  let current = 0;

  function draw() {
    const first = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - 5, 0);
    const inSight = rows.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 10);
    fill(canvas, inSight.map((row, i) => stepRow(row, first + i, {
      "aria-selected": String(row.index === current), "aria-setsize": rows.length, onclick: () => onPick(row.index),
    })), rows.length === 0 && note("No step matches."));
    if (inSight.some((row) => row.index === current)) list.setAttribute("aria-activedescendant", `step-${current + 1}`);
    else list.removeAttribute("aria-activedescendant");
    onDrawn();
  }

  new ResizeObserver(() => requestAnimationFrame(draw)).observe(list);
  return Object.assign(list, {
    show(shownRows, index) {
      [rows, current] = [shownRows, index];
      canvas.style.height = `${rows.length * ROW_HEIGHT}px`;
      const top = Math.max(rows.findIndex((row) => row.index === index), 0) * ROW_HEIGHT;
      const distance = Math.abs(top - list.scrollTop - list.clientHeight / 2);
      if (distance > list.clientHeight / 2 + ROW_HEIGHT) list.scrollTop = top - list.clientHeight / 2;
      // A row's worth of margin shows what comes next.
      list.scrollTop = clamp(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight, top - ROW_HEIGHT);
      draw();
    },
  });
}

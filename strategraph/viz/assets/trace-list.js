// The list of rows. Only those in sight exist, so its cost does not depend on the run's length.

const ROW_HEIGHT = 46;

const command = (call) => [el("b", {}, call.name), " ", cut(callText(call).slice(call.name.length + 1).replace(/^cd \S+ *&& */, ""), 160)];

const oneLine = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const eventGist = ({ name, data }) => (name === "answer" ? oneLine(data.value ?? data) : Object.hasOwn(EVENTS, name) ? "" : oneLine(data));

/** The one line that says most about a step. */
function gist(page, { step, items }) {
  const { trace } = page;
  const [compression, tool, event, call] = ["compression", "tool", "event", "call"].map((type) => items.find((item) => item.type === type));
  const said = items.findLast((item) => item.type === "message" && item.step === step.id);
  const question = items.findLast((item) => item.name === "question" && item.data?.text);
  if (step.error) return `${step.error.type}: ${step.error.message}`;
  if (question) return asText(question.data.text);
  if (compression) return shrinkage(compression);
  if (tool) return callText(tool);
  if (outputOf(trace, step) !== null) return outputOf(trace, step);
  if (said) return messageText(trace.message(said.message));
  if (event) return [eventTitle(event), eventGist(event)].filter(Boolean).join(": ");
  if (step.status) return ENDINGS[statusOf(page, step)] ?? step.status;
  if (call) return call.values?.output ?? `A side call to ${call.model}`;
  if (step.too_big) return "too big";
  const isOwn = trace.kindOf(step) === "custom" && step.values && "output" in step.values;
  return isOwn ? oneLine(trace.values[step.values.output]) : `→ ${step.next}`;
}

/** A row's {number, title, line}, and whether that line is `code`. */
function rowText(page, row, byStep) {
  const { trace } = page;
  const { step } = row;
  if (row.kind === "step") return { number: byStep && step.id + 1, title: el("b", {}, step.node), line: cut(gist(page, row), 160) };
  if (row.kind === "user") return { title: el("b", {}, "User"), line: cut(trace.message(row.said.message).content, 160) };
  if (row.kind === "event") return { title: el("b", {}, eventTitle(row.event)), line: cut(eventGist(row.event) || `in ${step.node}`, 160) };
  if (row.kind === "handoff") return { title: el("b", {}, "Hand-off"), line: `to ${handedTo(row.tool)}` };
  if (row.kind === "compression") {
    const { removed, shortened } = trace.changesOf(row.compression);
    const counts = Object.entries({ removed, shortened }).filter(([, some]) => some.length).map(([name, some]) => `${formatNumber(some.length)} ${name}`);
    return { title: [el("b", {}, "Compressed "), shrinkage(row.compression)], line: counts.join(", ") || "no message removed" };
  }
  const calls = callsOf(trace, row);
  const words = "reply" in row.call ? cut(trace.message(row.call.reply).content.trim(), 160) : "…";
  const first = calls.find(isFailure) ?? calls[0];
  const ending = row.steps.some((each) => each.status === "finished") ? "The run's answer" : "reply" in row.call ? "No tool calls" : "No reply in the log";
  if (!first) return { number: row.call.turn, title: words || "An empty reply", line: ending };
  const line = [calls.length > 1 && badge(`${calls.length} calls`), " ", command(first)];
  if (words) return { number: row.call.turn, title: words, line, code: true };
  return { number: row.call.turn, title: el("code", {}, line), line: first.result ? `→ ${cut(trace.message(first.result.message).content, 160)}` : "" };
}

function listRow(page, row, byStep, attributes) {
  const { trace } = page;
  const { step } = row;
  const { number, title, line, code } = rowText(page, row, byStep);
  const status = row.kind === "step" && statusOf(page, step);
  const failure = row.items.find(isFailure);
  // The indent says whose step it is, but not of which branch or sub-agent.
  const branch = step.scope && (row.kind !== "user" || step.history > 0) && `${step.agent ?? (byStep ? "" : step.scope.split("/").at(-1).replace(/\[\d*]$/, ""))}${step.scope.match(/\[\d+]/g)?.join("") ?? ""}`;
  return el("div", { ...attributes, role: "option", class: `row is-${row.kind} kind-${row.kind === "step" ? trace.kindOf(step) : row.kind}` },
    el("span", { class: "number" }, number),
    el("span", { class: "name" }, branch && el("span", { class: "branch" }, shorten(branch, 16)), el("span", { class: "title" }, title),
      row.startsRun && badge(`run ${step.run + 1}`, "accent"),
      status && status !== "finished" ? badge(status, ["failed", "branch failed", "unfinished", "limit"].includes(status) ? "bad" : "accent")
        : failure?.type === "tool" ? failureBadge(failure) : (failure || (row.kind === "step" && step.error)) && badge("error", "bad")),
    el("span", { class: code && !row.snippet ? "gist code" : "gist" }, row.snippet ?? line));
}

/** Returns {node, show({page, rows, current, byStep}, {moved}), destroy}. */
function rowList(onPick) {
  const canvas = el("div");
  const node = el("div", { class: "rows", role: "listbox", tabindex: 0, "aria-label": "The run", onscroll: () => draw(),
    // Not a click on a row, which an update may replace between the press and the release.
    onpointerdown(event) {
      pressed = rows[Math.floor((event.clientY - canvas.getBoundingClientRect().top) / ROW_HEIGHT)];
      if (event.pointerType === "mouse" && event.button === 0 && event.target !== node) pick();
    },
    onclick: (event) => event.target !== node && pick() }, canvas);
  const mark = marker(canvas);
  let [page, rows, current, byStep, pressed] = [null, []];

  function pick() {
    if (pressed) onPick(pressed);
    pressed = null;
  }

  function draw() {
    if (!page) return;
    const first = Math.max(Math.floor(node.scrollTop / ROW_HEIGHT) - 3, 0);
    const inSight = rows.slice(first, first + Math.ceil(node.clientHeight / ROW_HEIGHT) + 6);
    fill(canvas, inSight.map((row, i) => listRow(page, row, byStep, {
      "aria-selected": String(row === current), "aria-setsize": rows.length, "aria-posinset": first + i + 1,
      style: { top: `${(first + i) * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px`, "--depth": String(Math.min(row.step.depth, 4)) },
    })), rows.length === 0 && note(page.trace.steps.length ? "Nothing matches." : "Nothing has happened yet."));
    node.ariaActiveDescendantElement = canvas.querySelector("[aria-selected=true]");
    mark(page.pattern);
  }

  function reveal() {
    const top = rows.indexOf(current) * ROW_HEIGHT;
    if (top < 0) return;
    if (Math.abs(top - node.scrollTop - node.clientHeight / 2) > node.clientHeight / 2 + ROW_HEIGHT) node.scrollTop = top - node.clientHeight / 2;
    // A row's worth of margin shows what comes next.
    const margin = clamp((node.clientHeight - ROW_HEIGHT) / 2, 0, ROW_HEIGHT);
    node.scrollTop = clamp(node.scrollTop, top + ROW_HEIGHT + margin - node.clientHeight, top - margin);
  }

  new ResizeObserver(() => requestAnimationFrame(() => draw(reveal()))).observe(node);
  return {
    node,
    show(shown, { moved }) {
      // An update keeps the current row in sight, unless the reader has scrolled away from it.
      const was = rows.indexOf(current);
      const inSight = was < 0 || Math.abs((was + 0.5) * ROW_HEIGHT - node.scrollTop - node.clientHeight / 2) < node.clientHeight / 2;
      ({ page, rows, current, byStep } = shown);
      canvas.style.height = `${rows.length * ROW_HEIGHT}px`;
      if (moved || (inSight && rows.indexOf(current) !== was)) reveal();
      draw();
    },
    destroy() {
      page = null; // Its removal resizes it, which would draw it once more.
      mark(null);
    },
  };
}

// The head of the trace, with the task, the outcome and the totals; and the spending by node.

/** As its name, but the same for every item of a Map and every call of one sub-agent. */
const placeName = (step) => (step.scope ? `${step.place}/${step.node}` : step.node);

/** A step's time includes that of the steps inside it, so `timed` should not hold both. */
function totalsOf(steps, timed = steps) {
  const calls = steps.flatMap((step) => step.items.filter((item) => item.type === "call"));
  const of = (key) => sum(calls.map((call) => call[key]));
  return {
    visits: steps.filter((step) => step.next).length,
    // A step that did not end has no time of its own, but its calls and tools have.
    seconds: sum(timed.map((step) => step.seconds ?? sum(step.items.map((item) => item.seconds)))),
    calls: calls.length, input: of("input_tokens"), cached: of("cached_tokens"), output: of("output_tokens"),
    cost: calls.some((call) => !isAbsent(call.cost)) ? of("cost") : null,
  };
}

const overall = (steps) => totalsOf(steps, steps.filter((step) => !step.scope));

function totals(trace) {
  const total = overall(trace.steps);
  const stat = (value, name, kind) => el("div", { class: kind }, el("dt", {}, name), el("dd", {}, value));
  const counted = (test, noun, kind) => {
    const count = trace.items.filter(test).length;
    return count > 0 && stat(formatNumber(count), count === 1 ? noun : `${noun}s`, kind);
  };
  return [counted(isTurn, "turn"), counted((item) => item.type === "call" && !isTurn(item), "side call"),
    counted((item) => item.type === "tool", "tool call"), counted(isFailure, "failed call", "bad"),
    counted((item) => item.type === "compression", "compression"), total.calls > 0 && stat(formatCompact(total.input + total.output), "tokens"),
    total.cost !== null && stat(formatDollars(total.cost), "cost"), stat(formatSeconds(total.seconds), "in steps")];
}

/** The task and the outcome of one run, as [label, text, where it leads, the label's class]. */
function taskAndOutcome(page, number) {
  const { trace } = page;
  const steps = trace.order.filter((step) => step.run === number);
  const said = steps.flatMap((step) => step.items).find((item) => trace.messages[item.message]?.origin === "user");
  const given = steps.find((step) => step.values && "input" in step.values);
  const task = said ? trace.message(said.message).content : given ? outline(trace.values[given.values.input]) : "Not in the log: no model was sent it.";
  const outermost = steps.filter((step) => !step.scope);
  const last = outermost.at(-1);
  const status = statusOf(page, last) ?? trace.runs[number].status;
  const asked = status === "paused" && steps.flatMap((step) => step.items).findLast((item) => item.name === "question");
  const outcome = asked ? asText(asked.data.text) : status === "running" ? stepName(steps.findLast((step) => step.status === "unfinished"))
    : last.error || outputOf(trace, last) !== null ? gist(page, { step: last, items: [] }) : ENDINGS[status] ?? "";
  const tone = { finished: "good", failed: "bad", limit: "bad", unfinished: "bad" }[status] ?? "accent";
  return [[trace.runs.length > 1 ? `Task ${number + 1} of ${trace.runs.length}` : "Task", task, said ?? steps[0], ""], [status, outcome, last, tone]];
}

/** Returns {node, show(page, step, changed)}. */
function traceHead() {
  const [about, lines, stats] = [el("div", { class: "about" }), el("div", { class: "lines" }), el("dl", { class: "stats" })];
  let shownRun;
  return {
    node: el("header", { class: "head" }, about, lines, stats),
    show(page, step, changed) {
      if (!changed && step.run === shownRun) return;
      const run = page.trace.runs[shownRun = step.run];
      fill(about, facts(`Session ${page.trace.session}`, `run ${run.name}`, run.model,
        `${new Date(run.time * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`));
      fill(lines, taskAndOutcome(page, step.run).map(([name, text, target, tone]) =>
        el("button", { type: "button", title: shorten(text, 600), onclick: () => page.goTo(target) },
          el("b", { class: tone }, name), el("span", {}, cut(text, 400)))));
      if (changed) fill(stats, totals(page.trace));
    },
  };
}

function nodesPane({ trace }) {
  const working = trace.order.filter((step) =>
    step.items.some((item) => item.type === "call") || !["start", "finish", "between runs", "trimmed"].includes(step.node));
  const row = (name, total) => el("tr", {}, el("th", { scope: "row" }, name), [
    formatNumber(total.visits), formatSeconds(total.seconds),
    ...[total.calls, total.input, total.cached, total.output].map((count) => formatNumber(total.calls ? count : null)),
    formatDollars(total.cost),
  ].map((cell) => el("td", {}, cell)));
  return [
    el("header", {}, el("h2", {}, "Time, tokens and cost by node")),
    el("div", { class: "scroll" }, el("table", { class: "nodes" },
      el("thead", {}, el("tr", {}, ["Node", "Visits", "Time", "Model calls", "Tokens in", "Cached", "Tokens out", "Cost"]
        .map((heading) => el("th", { scope: "col" }, heading)))),
      el("tbody", {}, [...Map.groupBy(working, placeName)].map(([name, steps]) => row(name, totalsOf(steps)))),
      el("tfoot", {}, row("All", overall(working))))),
    note("Side calls count for the node that made them.",
      working.some((step) => step.scope) && " A node's time includes the steps inside it; its calls and tokens do not."),
  ];
}

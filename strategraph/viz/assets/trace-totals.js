// Figures for the whole trace: the headline, context size, spending by node, and the compressions.

function totalsOf(steps) {
  const calls = steps.flatMap((step) => itemsOf(step, "call"));
  const of = (key) => sum(calls.map((call) => call[key]));
  return {
    visits: steps.filter((step) => step.next).length,
    // A step that did not end has no time of its own, but its calls and tools have.
    seconds: sum(steps.map((step) => step.seconds ?? sum(step.items.map((item) => item.seconds)))),
    calls: calls.length, input: of("input_tokens"), cached: of("cached_tokens"), output: of("output_tokens"),
    cost: calls.some((call) => !isAbsent(call.cost)) ? of("cost") : null,
  };
}

function headline() {
  const total = totalsOf(trace.steps);
  const stat = (value, name) => el("div", {}, el("dt", {}, name), el("dd", {}, value));
  const counted = (count, noun) => stat(formatNumber(count), count === 1 ? noun : `${noun}s`);
  const models = [...new Set(trace.runs.map((run) => run.model))].join(", ");
  const began = `${new Date(trace.runs[0].time * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;
  return el("div", { id: "headline" },
    facts(`Session ${trace.session}`, trace.runs.length > 1 ? plural(trace.runs.length, "run") : `run ${trace.runs[0].id}`,
      models, began),
    el("dl", { class: "stats" },
      stat(el("span", { class: hasFailed(trace.steps.at(-1)) && "bad" }, trace.runs.at(-1).status),
        trace.runs.length > 1 ? "the last run" : "status"),
      counted(total.calls, "model call"), counted(sum(trace.steps.map((step) => itemsOf(step, "tool").length)), "tool call"),
      counted(compressions.length, "compression"), stat(formatCompact(total.input + total.output), "tokens"),
      total.cost !== null && stat(formatDollars(total.cost), "cost"), stat(formatSeconds(total.seconds), "in steps")));
}

/** Returns the section, with `show(stepIndex)`. */
function contextSection(onPick) {
  const mark = (step, turn, label, hollow) => ({ turn: Math.min(turn, turns.length), label, hollow, onPick(event) {
    event.stopPropagation();
    onPick(step);
  } });
  const marks = compressions.map((item) =>
    mark(item.step, item.turn, `Compressed ${shrinkage(item)}`, item.reason === "overflow"));
  const chart = turns.length > 0 && sizeChart({
    series: [{ name: "Tokens sent", sizes: turns.map((call) => call.input_tokens), style: seriesStyle(0), marks }],
    height: 200, onPick: (turn) => onPick(turns[turn - 1].step),
  });
  const node = section("context", "Context size",
    marks.length > 0 &&
      `A dot is a compression${marks.some((each) => each.hollow) ? "; a hollow one followed an overflow" : ""}.`,
    chart || note("No call with the history was answered."));
  return Object.assign(node, {
    show(index) {
      if (!chart) return;
      const step = trace.steps[index];
      const turn = clamp(itemsOf(step, "compression")[0]?.turn ?? step.turn, 1, turns.length);
      chart.update({ turn, window: turns[turn - 1].window });
    },
  });
}

const table = (headings, rows, foot) => el("div", { class: "scroll" }, el("table", {},
  el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))),
  el("tbody", {}, rows), el("tfoot", {}, foot)));

function nodesSection() {
  const working = trace.steps.filter((step) =>
    itemsOf(step, "call").length || !["start", "finish", "between runs"].includes(step.node));
  const row = (name, total) => el("tr", {}, el("th", { scope: "row" }, name), [
    formatNumber(total.visits), formatSeconds(total.seconds),
    ...[total.calls, total.input, total.cached, total.output].map((count) => formatNumber(total.calls ? count : null)),
    formatDollars(total.cost),
  ].map((cell) => el("td", {}, cell)));
  return section("nodes", "Time, tokens and cost by node", "Side calls count for the node that made them.",
    table(["Node", "Visits", "Time", "Model calls", "Tokens in", "Cached", "Tokens out", "Cost"],
      [...Map.groupBy(working, stepName)].map(([name, steps]) => row(name, totalsOf(steps))),
      row("All", totalsOf(working))));
}

function compressionsSection(onPick) {
  const fullBar = largest(compressions.map((item) => item.before.tokens), 1);
  const bar = (item, side) => svg("rect", { class: side, width: `${(100 * item[side].tokens) / fullBar}%`, height: 8, rx: 2 });
  const row = (item) => el("button", { type: "button", class: "jump", onclick: () => onPick(item.step) },
    el("b", {}, `Step ${item.step + 1}`),
    svg("svg", { class: "bars", "aria-hidden": "true" }, bar(item, "before"), bar(item, "after")),
    el("span", {}, shrinkage(item)), item.reason === "overflow" && badge("overflow", "bad"),
    item.fell_back && badge("fell back", "bad"));
  return compressions.length > 0 &&
    section("compressions", "Compressions", "Pick one for the history before and after.", pagedList(compressions, row, 8));
}

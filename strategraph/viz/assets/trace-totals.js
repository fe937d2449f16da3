// Figures for the whole trace: the headline, context size, spending by node, and the compressions.

/** A step's time includes that of the steps inside it, so `timed` should not hold both. */
function totalsOf(steps, timed = steps) {
  const calls = steps.flatMap((step) => itemsOf(step, "call"));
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

function headline() {
  const total = overall(trace.steps);
  const stat = (value, name) => el("div", {}, el("dt", {}, name), el("dd", {}, value));
  const counted = (count, noun) => stat(formatNumber(count), count === 1 ? noun : `${noun}s`);
  const models = [...new Set(trace.runs.map((run) => run.model))].join(", ");
  const began = `${new Date(trace.runs[0].time * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;
  return el("div", { id: "headline" },
    facts(`Session ${trace.session}`, trace.runs.length > 1 ? plural(trace.runs.length, "run") : `run ${trace.runs[0].id}`,
      models, began),
    el("dl", { class: "stats" },
      stat(el("span", { class: hasFailed(trace.steps[lastOutermost]) && "bad" }, trace.runs.at(-1).status),
        trace.runs.length > 1 ? "the last run" : "status"),
      counted(total.calls, "model call"), counted(sum(trace.steps.map((step) => itemsOf(step, "tool").length)), "tool call"),
      counted(compressions.length, "compression"), stat(formatCompact(total.input + total.output), "tokens"),
      total.cost !== null && stat(formatDollars(total.cost), "cost"), stat(formatSeconds(total.seconds), "in steps")));
}

/** Returns the section, with `show(stepIndex)`. */
function contextSection(onPick) {
  const holder = el("div");
  const node = section("context", "Context size", " ", holder);
  let shown = null;
  let chart = null;

  function draw(history) {
    const { turns } = history;
    const marks = history.compressions.map((item) => ({
      turn: Math.min(item.turn, turns.length), label: `Compressed ${shrinkage(item)}`, hollow: item.reason === "overflow",
      onPick(event) {
        event.stopPropagation();
        onPick(item.step);
      },
    }));
    const options = {
      series: [{ name: "Tokens sent", sizes: turns.map((call) => call.input_tokens), style: seriesStyle(0), marks }],
      height: 200, onPick: (turn) => onPick(turns[turn - 1].step),
    };
    if (turns.length) chart ??= sizeChart(options);
    fill(holder, turns.length ? chart : note("No call with the history was answered."));
    fill(node.querySelector(".lead"), history.name && `The history of ${history.name}. `, marks.length > 0 &&
      `A dot is a compression${marks.some((each) => each.hollow) ? "; a hollow one followed an overflow" : ""}.`);
    return { history, options };
  }

  return Object.assign(node, {
    show(index) {
      const step = trace.steps[index];
      const history = historyOf(step);
      if (shown?.history !== history) shown = draw(history);
      if (!history.turns.length) return;
      const turn = clamp(itemsOf(step, "compression")[0]?.turn ?? step.turn, 1, history.turns.length);
      chart.update({ ...shown.options, turn, window: history.turns[turn - 1].window });
    },
  });
}

const table = (headings, rows, foot) => el("div", { class: "scroll" }, el("table", {},
  el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))),
  el("tbody", {}, rows), el("tfoot", {}, foot)));

function nodesSection() {
  const working = trace.steps.filter((step) =>
    itemsOf(step, "call").length || !["start", "finish", "between runs", "trimmed"].includes(step.node));
  const row = (name, total) => el("tr", {}, el("th", { scope: "row" }, name), [
    formatNumber(total.visits), formatSeconds(total.seconds),
    ...[total.calls, total.input, total.cached, total.output].map((count) => formatNumber(total.calls ? count : null)),
    formatDollars(total.cost),
  ].map((cell) => el("td", {}, cell)));
  return section("nodes", "Time, tokens and cost by node", `Side calls count for the node that made them.${
    working.some((step) => step.scope) ? " A node's time includes the steps inside it; its calls and tokens do not." : ""}`,
    table(["Node", "Visits", "Time", "Model calls", "Tokens in", "Cached", "Tokens out", "Cost"],
      [...Map.groupBy(working, placeName)].map(([name, steps]) => row(name, totalsOf(steps))),
      row("All", overall(working))));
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

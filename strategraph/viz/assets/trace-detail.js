// Everything that happened in one row: a turn, a user's message, a compression or a step.

const block = (kind, heading, ...children) => el("div", { class: `item ${kind}` }, heading && el("h3", {}, heading), children);
const shrinkage = ({ before, after }) => `${formatNumber(before.tokens)} → ${formatNumber(after.tokens)} tokens`;
const failureBadge = (tool) => isFailure(tool) && badge(tool.is_error ? "failed" : `exit ${tool.exit}`, "bad");

const callFacts = (call) => [call.model, call.asked && `in place of ${call.asked}`,
  `${call.estimated_usage ? "about " : ""}${formatNumber(call.input_tokens)} tokens in`,
  call.cached_tokens && `${formatNumber(call.cached_tokens)} cached`, `${formatNumber(call.output_tokens)} out`,
  !isAbsent(call.cost) && formatDollars(call.cost), formatSeconds(call.seconds)];

function sideCall(page, call) {
  const sent = ({ role, content }) => fold({ class: "message" }, [el("b", {}, role), el("span", { class: "preview" }, cut(asText(content), 200))],
    () => textBox(page, asText(content)), matches(page, asText(content)));
  return block("side-call", "Side call", facts(...callFacts(call)),
    call.values && [pagedList(call.values.input, sent, page.pattern ? Infinity : 10), label("Its answer"), textBox(page, call.values.output)]);
}

function callItem(page, call, row) {
  if (!isTurn(call)) return sideCall(page, call);
  return block("call", row.kind !== "turn" && `Turn ${call.turn}`,
    facts(...callFacts(call), link("what it was sent", () => page.goTo(call, "context"))), incompleteNote(page, call),
    !("reply" in call || "missing" in call) && note("No reply is in the log: it was empty, or had not yet passed the nodes that may change it."));
}

const excerptNote = (shown) => (typeof shown === "string" ? note("A node had the model shown a short form of this, which the next turn's context has.")
  : shown && note(`Too big to send whole: the model got the first ${formatNumber(shown[0])} and the last ${formatNumber(shown[1])} characters.`));

function toolItem(page, tool) {
  const result = tool.result && page.trace.message(tool.result.message);
  const progress = tool.ran === false ? "not run" : "seconds" in tool ? formatSeconds(tool.seconds)
    : page.live ? "running" : "started, with no end in the log";
  return block(isFailure(tool) ? "tool problem" : "tool", [el("code", {}, tool.name), failureBadge(tool), el("span", { class: "facts" }, progress)],
    argumentBoxes(page, tool), tool.note && note("The approver's note: ", tool.note),
    result ? [label("Result ", el("code", {}, handleOf(result)), ` · about ${plural(result.tokens, "token")}`),
      messageBody(page, result), excerptNote(tool.result.shown)]
      : "seconds" in tool && note(page.live ? "Its result is logged when it enters the history." : "No result entered the history."));
}

function messageItem(page, item, row) {
  const message = page.trace.message(item.message);
  if (item === row.said) return block("said", null, messageBody(page, message, { prose: true }));
  if (row.kind === "turn" && row.call.reply === item.message) return block("reply", null, messageBody(page, message, { calls: false, prose: true }));
  // A result is shown whole with its tool, and a prompt is seldom what the reader came for.
  const open = message.role !== "tool" && message.origin !== "prompt";
  return block("added", null, messageRow(page, item.message, { open, mark: badge("added"), more: () => excerptNote(item.shown) }));
}

function compressorLine({ compressor, tokens_in: before, tokens_out: after, error, error_type: _, ...rest }) {
  const others = Object.entries(rest).filter(([, value]) => value).map(([name, value]) =>
    ` · ${name.replaceAll("_", " ")}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  return el("li", {}, el("b", {}, compressor), !isAbsent(before) && ` took ${formatNumber(before)} tokens`,
    !isAbsent(after) && ` and left ${formatNumber(after)}`, others, error && el("span", { class: "bad" }, ` · ${error}`));
}

function compressionItem(page, item) {
  const { trace } = page;
  const quiet = { ...page, pattern: null };
  const { written, removed, shortened, kept } = trace.changesOf(item);
  const sides = [0, 1].map((side) => ({ ...sideOf(item, side), onTheirWay: onTheirWay(trace, item) }));
  const window = windowAt(trace, sides[1]);
  const [notes, others] = [true, false].map((wanted) => written.filter((index) => isNote(trace.messages[index]) === wanted));
  const most = Math.max(item.before.tokens, item.after.tokens);
  const original = (index) => trace.view(item.views[0]).find((each) => trace.messages[each].id === trace.messages[index].id);
  const group = (name, indexes, rows, open) => indexes.length > 0 && fold({ class: name.toLowerCase() },
    el("b", {}, `${name} ${plural(indexes.length, "message")}`), rows, open);
  return block("compression", null,
    el("div", { class: "sides" }, ["Before", "After"].map((name, side) =>
      [el("span", {}, name), requestBar(trace, sides[side], most), el("b", {}, formatNumber(sides[side].input_tokens))])),
    removed.length > 0 && el("p", { class: "fates" }, el("b", {}, `${plural(removed.length, "message")} removed`),
      fateCounts(window, removed.map((index) => trace.messages[index].id))),
    item.problems.map((problem) => el("p", { class: "note bad" }, asText(problem))),
    notes.map((index) => trace.message(index)).map((message) => el("div", { class: "written" },
      label(el("b", {}, "The note "), el("code", {}, handleOf(message)), ", as the model reads it"),
      noteBox(page, item.history, message.content))),
    group("Removed", removed, () => removedRows(page, window, removed), true),
    group("Shortened", shortened, () => messageRows(quiet, shortened, (index) =>
      ({ more: () => messageRow(quiet, original(index), { mark: badge("before") }) })), !removed.length),
    group("Added", others, () => messageRows(page, others), true),
    group("Kept", kept, () => messageRows(quiet, kept)),
    el("ul", { class: "compressors" }, item.steps.map(compressorLine)),
    facts({ overflow: "After an overflow", early: "Begun ahead of need" }[item.reason] ?? "The history was too big",
      item.fell_back && badge("fell back", "bad"), item.result_cap && `results to come are cut to ${formatNumber(item.result_cap)} tokens each`));
}

/** By type, an event's title and what goes under it. Any other is shown as its data. */
const EVENTS = {
  overflow: [() => "The request was too long", (_, data) => facts(data.model, `about ${formatNumber(data.tokens)} tokens`,
    data.sent ? "refused by the model" : "never sent", `the window is now taken as ${formatNumber(data.window)}`), "problem"],
  model_failed: [() => "A model call failed", (_, data) => facts(data.model, data.error, formatSeconds(data.seconds)), "problem"],
  node_retried: [(data) => `Attempt ${data.attempt} failed`, (_, data) => facts(data.error, `tried again after ${formatSeconds(data.wait)}`), "problem"],
  question: [() => "Question", (page, data) => [textBox(page, asText(data.text ?? data), { prose: true }),
    !isAbsent(data.data) && fold({ class: "json" }, "Its data", () => valueBox(page, data.data), matches(page, leavesOf(data.data)))]],
  answer: [() => "Answer", (page, data) => valueBox(page, "value" in data ? data.value : data)],
  run_resumed: [() => "The run was resumed here", (_, data) => facts(data.model)],
  state: [() => "Session state saved", (page, data) => valueBox(page, data.objects)],
  sent: [() => "A message was sent to the run", () => note("It waits beside the log until the graph takes it.")],
  turn_started: [() => "Back to the start", () => note("The run goes on, with a message that was sent to it.")],
  forked: [(data) => `Forked from ${data.from} at m${data.at}`, () => null],
  branched: [(data) => `A branch of ${data.from}`, (_, data) => facts(data.compressor, data.window && `a window of ${formatNumber(data.window)} tokens`)],
  rolled_back: [(data) => `Rolled back to m${data.to}`, () => null],
};
const knownEvent = ({ name }) => (Object.hasOwn(EVENTS, name) ? EVENTS[name] : [() => name, valueBox]);
const eventTitle = (item) => knownEvent(item)[0](item.data);

const ITEMS = {
  call: callItem, tool: toolItem, compression: compressionItem, message: messageItem,
  event: (page, item) => block(knownEvent(item)[2] ?? "event", eventTitle(item), knownEvent(item)[1](page, item.data)),
  history: (page, item) => block("history", item.cut ? "The history from here on" : "The history before this run",
    messageRows(page, page.trace.view(item.view))),
};

const ENDINGS = {
  unfinished: "This step has no end in the log: the process died, or the run is still going.",
  running: "This step is under way.",
  paused: "The run paused here.",
  limit: "The run reached a limit here.",
  failed: "The run failed here.",
  "branch failed": "This branch failed here, and the others went on.",
  cancelled: "The run was cancelled here.",
  abandoned: "The run was abandoned here.",
  stopped: "This step was under way when the step around it ended.",
  trimmed: "The steps before this were trimmed from the log.",
  finished: "The run finished.",
  forked: "The session was forked from another here.",
  "rolled back": "The session was rolled back.",
};

/** A step that has no end is under way, if the host says that the run is, and no later one has taken its place. */
function statusOf(page, step) {
  if (step.status !== "unfinished" || !page.live) return step.status;
  return step.scope || step.lastInside === page.trace.order.length - 1 ? "running" : step.status;
}

function whereNext(page, step) {
  const status = statusOf(page, step);
  if (status) return [ENDINGS[status] ?? `The run ended here as ${status}.`];
  const edge = page.trace.graphOf(step).edges[step.link];
  return [`${edge?.label ? `${edge.label} ` : ""}→ ${step.next}`, step.too_big && "the history is too big", formatSeconds(step.seconds)];
}

function recordedValues(page, step) {
  const before = page.trace.order.findLast((each, i) => i < step.position && each.values && each.agent === step.agent);
  const changed = Object.keys(step.values?.state ?? {}).filter((name) => before?.values.state[name] !== step.values.state[name]);
  return recordedIn(page.trace, step).map(([name, value]) =>
    [label(name, " ", changed.some((each) => name === `State: ${each}`) && badge("changed", "accent")), valueBox(page, value)]);
}

function stepEnding(page, step) {
  const output = outputOf(page.trace, step);
  return [
    step.error && block("problem", step.error.type, textBox(page, step.error.message),
      step.next && note("An error edge was taken, and what the node had added to the history was taken back.")),
    output !== null && block("reply", "Output", textBox(page, output, { prose: "output_message" in step })),
  ];
}

function headingOf(page, row) {
  const { step } = row;
  const inside = step.scope && (step.agent ? `sub-agent ${step.agent}` : step.scope);
  if (row.kind === "turn") return [`Turn ${row.call.turn}`, inside, "reply" in row.call && handleOf(page.trace.messages[row.call.reply])];
  if (row.kind === "compression") return [`Compression before turn ${row.compression.turnsBefore + 1}`, inside];
  if (row.kind === "handoff") return [`Hand-off to ${handedTo(row.tool)}`, `from ${step.scope?.split("/").at(-1) ?? step.node}`];
  if (row.kind === "event") return [stepName(step)];
  if (row.kind === "step") return [stepName(step), step.agent && inside, ...whereNext(page, step)];
  const message = page.trace.messages[row.said.message];
  return ["User", inside, handleOf(message), message.marks?.sent && "sent during the run"];
}

/** `chosen` is the step to unfold, and `buttons` are the host's. */
function rowDetail(page, row, chosen, buttons) {
  const [heading, ...about] = headingOf(page, row);
  const own = row.kind === "step" ? row.step : null;
  // What the row is named for comes first, and a turn's calls come after its words.
  const rank = (item) => ([row.call, row.said, row.compression].includes(item) ? 0 : item.message === row.call?.reply && "message" in item ? 1 : item.type === "tool" ? 2 : 3);
  const items = own ? row.items : [...row.items.filter((item) => item.type !== "tool"), ...callsOf(page.trace, row)].sort((a, b) => rank(a) - rank(b));
  const stepLine = (step) => [el("b", {}, stepName(step)), el("span", { class: "preview" }, whereNext(page, step).filter(Boolean).join(" · "))];
  const others = row.steps.filter((step) => step !== own).sort((a, b) => a.id - b.id).map((step) => (step.values
    ? fold({ class: "step" }, stepLine(step), () => recordedValues(page, step),
      (step === chosen && step !== row.step) ||
        (page.trace.kindOf(step) === "custom" && matches(page, recordedIn(page.trace, step).map(([, value]) => leavesOf(value)))))
    : el("p", { class: "step" }, stepLine(step))));
  return [
    el("header", {}, el("h2", {}, heading), facts(...about), el("div", { class: "actions" }, buttons)),
    row.kind === "handoff" && note(`${handedTo(row.tool)} sees the whole conversation, and answers from here on.`),
    items.map((item) => ITEMS[item.type](page, item, row)),
    own && [stepEnding(page, own), own.values && block("values", null, recordedValues(page, own))],
    laterFates(page, row),
    own?.inside.length > 0 && note("The steps that it ran are indented under it."),
    others.length > 0 && block("steps", own ? "The steps before it" : "Steps", others),
    page.trace.steps.some((step) => step.next) && !page.trace.steps.some((step) => step.values) &&
      el("p", { class: "note hint" }, "For each step's values and state, use ", el("code", {}, "Agent(record_values=True)"), "."),
  ];
}

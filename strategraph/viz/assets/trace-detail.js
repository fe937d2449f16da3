// Everything that happened in one step.

const facts = (...parts) => el("p", { class: "facts" }, parts.filter(Boolean).join(" · "));
const block = (kind, heading, ...children) => el("div", { class: `item ${kind}` }, el("h3", {}, heading), children);
const note = (...children) => el("p", { class: "note" }, children);

function callItem(call) {
  const about = call.estimated_usage ? "about " : "";
  const figures = facts(call.model, call.asked && `in place of ${call.asked}`,
    `${about}${formatNumber(call.input_tokens)} tokens in`,
    call.window && `${Math.round((100 * call.input_tokens) / call.window)}% of the window`,
    call.cached_tokens && `${formatNumber(call.cached_tokens)} cached`, `${formatNumber(call.output_tokens)} out`,
    !isAbsent(call.cost) && formatDollars(call.cost), formatSeconds(call.seconds));
  if (!call.turn) {
    return block("side-call", "Side call", figures,
      note("A call apart from the history, such as a summariser's. Its text is not logged."));
  }
  const view = viewAt(call.view);
  const schemas = trace.offers[call.tools].map((index) => trace.schemas[index]);
  const asSent = ({ id: _, origin: __, ...message }) => message;
  return block("call", `Turn ${call.turn}: the model was sent ${plural(view.length + (call.missing ?? 0), "message")}`,
    figures,
    "missing" in call && el("p", { class: "note bad" },
      "This step did not complete, so the log has neither the reply nor what the step changed before the call. ",
      call.missing > 0 && `The request had ${plural(call.missing, "more message")} than shown.`),
    requestRows(view, call.previous ? viewAt(call.previous.view) : []),
    schemas.length > 0 && jsonDetails(["Tools on offer:",
      el("span", { class: "preview" }, schemas.map((schema) => schema.name).join(", "))], () => schemas),
    jsonDetails("The whole request as JSON", () => ({ messages: view.map(messageAt).map(asSent), tools: schemas })),
    schemas.length === 0 && note("No tools were on offer",
      view.some((index) => trace.messages[index].role === "tool") && ", so a provider gets calls and results as plain text",
      "."));
}

const excerptNote = (shown) => typeof shown === "string"
  ? note("A node had the model shown a short form of this, which the next request shows.")
  : shown && note(
  `Too big to send whole: the model got the first ${formatNumber(shown[0])} and the last `,
  `${formatNumber(shown[1])} characters. The next request shows the excerpt.`);

function toolItem(tool) {
  const ended = "seconds" in tool;
  return block("tool", ["Tool ", el("code", {}, tool.name), tool.is_error && badge("error", "bad")],
    facts(ended ? formatSeconds(tool.seconds) : "It started, and the log has no end for it."),
    "arguments" in tool && [el("p", { class: "label" }, "Arguments"), textBlock(tool.arguments)],
    tool.result
      ? [el("p", { class: "label" }, "Result, as it entered the history"), messageBody(messageAt(tool.result.message)),
        excerptNote(tool.result.shown)]
      : note("No result entered the history."));
}

function compressorLine({ compressor, tokens_in: before, tokens_out: after, error, error_type: _, ...rest }) {
  const others = Object.entries(rest).filter(([, value]) => value).map(([name, value]) =>
    ` · ${name.replaceAll("_", " ")}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  return el("li", {}, el("b", {}, compressor), !isAbsent(before) && ` took ${formatNumber(before)} tokens`,
    !isAbsent(after) && ` and left ${formatNumber(after)}`, others, error && el("span", { class: "bad" }, ` · ${error}`));
}

const shrinkage = ({ before, after }) => `${formatNumber(before.tokens)} → ${formatNumber(after.tokens)} tokens`;

function compressionItem(item) {
  const [before, after] = item.views.map(viewAt);
  return block("compression", [`Compressed ${shrinkage(item)}`, item.fell_back && badge("fell back", "bad")],
    facts(item.reason === "overflow" ? "After an overflow" : "The history was too big",
      item.result_cap && `results to come are cut to ${formatNumber(item.result_cap)} tokens each`),
    el("ul", { class: "compressors" }, item.steps.map(compressorLine),
      item.problems.map((problem) => el("li", { class: "bad" }, typeof problem === "string" ? problem : asJson(problem)))),
    el("div", { class: "sides" },
      el("div", { class: "before" }, el("p", { class: "label" }, `Before: ${plural(before.length, "message")}`),
        comparedRows(before, after, () => badge("removed", "bad"))),
      el("div", { class: "after" }, el("p", { class: "label" }, `After: ${plural(after.length, "message")}`),
        comparedRows(after, before, () => badge("new", "solid")))));
}

function eventItem({ name, data }) {
  if (name === "overflow") {
    return block("problem", "The request was too long",
      facts(data.model, `about ${formatNumber(data.tokens)} tokens`, data.sent ? "refused by the model" : "never sent",
        `the window is now taken as ${formatNumber(data.window)}`));
  }
  if (name === "question" && typeof data.text === "string") {
    return block("event", "Question", textBlock(data.text), !isAbsent(data.data) && jsonDetails("Its data", () => data.data));
  }
  if (name === "answer" && "value" in data) return block("event", "Answer", textBlock(asJson(data.value)));
  if (name === "node_retried") {
    return block("problem", `Attempt ${data.attempt} failed`, facts(data.error, `tried again after ${formatSeconds(data.wait)}`));
  }
  if (name === "run_resumed") return block("event", "The run was resumed here", facts(data.model));
  return block("event", ["Event ", el("code", {}, name)], textBlock(asJson(data)));
}

function messageItem({ message, shown }, query) {
  const { role, origin } = trace.messages[message];
  // A result is shown whole at the step that ran its tool.
  const open = role !== "tool" || Boolean(query && patternFor(query).test(messageText(messageAt(message))));
  return block(origin === "model" ? "reply" : "added", origin === "model" ? "The reply" : "Added to the history",
    messageRow(message, { open }), excerptNote(shown));
}

const ITEMS = {
  call: callItem, tool: toolItem, compression: compressionItem, event: eventItem, message: messageItem,
  history: (item) => block("history", item.cut ? "The history from here on" : "The history before this run",
    messageRows(viewAt(item.view))),
};

const ENDINGS = {
  unfinished: "This step has no end in the log: the process died, or the run is still going.",
  paused: "The run paused here.",
  limit: "The run reached a limit here.",
  failed: "The run failed here.",
  cancelled: "The run was cancelled here.",
  abandoned: "The run was abandoned here.",
  stopped: "This step was under way when the step around it ended.",
  trimmed: "The steps before this were trimmed from the log.",
  finished: "The run finished.",
  forked: "The session was forked from another here.",
  "rolled back": "The session was rolled back.",
};

function stepDetail(index, query) {
  const step = trace.steps[index];
  const edge = graphOf(step).edges[step.link];
  const parts = [
    step.items.map((item) => ITEMS[item.type](item, query)),
    step.error && block("problem", step.error.type, textBlock(step.error.message),
      step.next && note("An error edge was taken, and what the node had added to the history was taken back.")),
    step.too_big && block("event", "The check found the history too big"),
    "output_message" in step && block("reply", "Output", messageBody(messageAt(step.output_message))),
    "output" in step && block("reply", "Output", textBlock(outputText(step))),
    step.lastInside && note("The steps that it ran are indented under it."),
  ].flat().filter(Boolean);
  return [
    el("header", {},
      el("h2", {}, stepName(step)),
      step.agent && badge(`sub-agent ${step.agent}`, "accent"),
      step.status ? facts(ENDINGS[step.status] ?? `The run ended here as ${step.status}.`)
        : facts(`${edge ? `${edge.label} ` : ""}→ ${step.next}`, formatSeconds(step.seconds),
          trace.runs.length > 1 && `run ${step.run + 1}`)),
    parts.length || step.status ? parts : note("This step changed nothing in the history."),
  ];
}

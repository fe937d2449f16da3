// The trace's data, and what is derived from it: views, the messages of a step, and search.

const trace = pageData();
const stepName = (step) => (step.scope ? `${step.scope}/${step.node}` : step.node);
const itemsOf = (step, type) => step.items.filter((item) => item.type === type);
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const asJson = (value) => JSON.stringify(value, null, 2);
const hasFailed = (step) => Boolean(step.error) || step.status === "unfinished";

function formatSeconds(seconds) {
  if (!Number.isFinite(seconds)) return "–";
  if (seconds < 0.9995) return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
  const whole = Math.round(seconds);
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${formatNumber(Math.floor(whole / 60))} min ${whole % 60} s`;
}

/** The calls that were sent the history, and the compressions. Each gets its step and turn; each step its turn. */
const turns = [];
const compressions = [];
trace.steps.forEach((step, index) => {
  for (const item of step.items) {
    if (item.type === "compression") compressions.push(Object.assign(item, { step: index, turn: turns.length + 1 }));
    else if (item.type === "call" && "view" in item) item.turn = turns.push(Object.assign(item, { step: index }));
  }
  step.turn = turns.length;
});

/** The indexes of a view's messages, from the differences that lead to it. */
function viewAt(number) {
  let view = [];
  for (const pieces of trace.views.slice(0, number + 1)) {
    const grows = pieces[0]?.[0] === 0 && pieces[0][1] === view.length && pieces.slice(1).every(Number.isInteger);
    if (grows) for (const index of pieces.slice(1)) view.push(index);
    else view = pieces.flatMap((piece) => (Array.isArray(piece) ? view.slice(piece[0], piece[0] + piece[1]) : piece));
  }
  return view;
}

function messageAt(index) {
  const message = trace.messages[index];
  return { ...message, content: trace.texts[message.content], images: message.images?.map((i) => trace.texts[i]) };
}

const callText = (call) => `${call.name} ${call.arguments ?? ""}`;
const messageText = ({ content, tool_calls: calls = [] }) => [content, ...calls.map(callText)].filter(Boolean).join("\n");

/** The messages that a view has and the one before it lacks. */
const newIn = (view) => trace.views[view].filter(Number.isInteger);

/** Every text that a step brought. A request is left out, or one message would match at every later turn. */
function textsOf(step) {
  const textAt = (index) => (isAbsent(index) ? [] : messageText(messageAt(index)));
  const ofItem = (item) => ({
    message: () => textAt(item.message),
    history: () => newIn(item.view).map(textAt),
    tool: () => [callText(item), textAt(item.result?.message)],
    call: () => item.model,
    compression: () => [newIn(item.views[1]).map(textAt), JSON.stringify([item.steps, item.problems])],
    event: () => `${item.name} ${JSON.stringify(item.data)}`,
  })[item.type]();
  return [step.items.map(ofItem), step.error ? `${step.error.type}: ${step.error.message}` : [],
    textAt(step.output_message), "output" in step ? outputText(step) : [], stepName(step), step.status ?? [],
  ].flat(Infinity);
}

const outputText = (step) => (typeof step.output === "string" ? step.output : asJson(step.output));
const patternFor = (query, flags = "") => new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), `i${flags}`);

/** The steps that hold the query, in any case, as [{index, snippet}]. */
function search(query) {
  const pattern = patternFor(query);
  return trace.steps.flatMap((step, index) => {
    const text = (step.texts ??= textsOf(step)).find((each) => pattern.test(each));
    if (text === undefined) return [];
    const from = Math.max(text.search(pattern) - 14, 0);
    return { index, snippet: `${from ? "…" : ""}${text.slice(from, from + 120).toWellFormed()}` };
  });
}

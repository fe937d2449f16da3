// The trace's data, and what is derived from it: views, the messages of a step, and search.

const trace = pageData();
const stepName = (step) => (step.scope ? `${step.scope}/${step.node}` : step.node);
/** As its name, but the same for every item of a Map and every call of one sub-agent. */
const placeName = (step) => (step.scope ? `${step.place}/${step.node}` : step.node);
const depthOf = (step) => step.scope?.split("/").length ?? 0;
const lastOutermost = trace.steps.findLastIndex((step) => !step.scope);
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

/** A graph and those inside it, as [what the ids of its boxes begin with, the graph, its path]. */
const partsOf = (graph, within = "", path = "") => [[within, graph, path], ...graph.nodes.flatMap(({ name, parts = [] }, n) =>
  parts.flatMap((part, k) => partsOf(part, `${within}n${n}p${k}`, `${path}${name}${parts.length > 1 ? `[${k}]` : ""}/`)))];
const graphParts = trace.graphs.map((graph) => new Map(partsOf(graph)));
/** The graph that has a step's node. */
const graphOf = (step) => graphParts[step.graph].get(step.within ?? "") ?? { nodes: [], edges: [] };

/** The calls that were sent a history, and the compressions: all, and by history, in which turns are counted. */
const turns = [];
const compressions = [];
const histories = [];
const historyOf = (step) => (histories[step.history ?? 0] ??=
  { turns: [], compressions: [], name: step.history && step.scope.slice(0, step.scope.lastIndexOf("]") + 1).replaceAll("[]", "") });
const enclosing = [];
trace.steps.forEach((step, index) => {
  enclosing.length = depthOf(step);
  enclosing.forEach((outer) => { outer.lastInside = index; });
  enclosing.push(step);
  const history = historyOf(step);
  for (const item of step.items) {
    if (item.type === "compression") {
      compressions.push(Object.assign(item, { step: index, turn: history.turns.length + 1 }));
      history.compressions.push(item);
    } else if (item.type === "call" && "view" in item) {
      turns.push(Object.assign(item, { step: index, previous: history.turns.at(-1) }));
      item.turn = history.turns.push(item);
    }
  }
  step.turn = history.turns.length;
});

/** The indexes of a view's messages, from the differences that lead to it. */
function viewAt(number) {
  const differences = [];
  for (let n = number; n >= 0; n = trace.bases[n] ?? n - 1) differences.push(trace.views[n]);
  let view = [];
  for (const pieces of differences.reverse()) {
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
    textAt(step.output_message), "output" in step ? outputText(step) : [], stepName(step), step.agent ?? [], step.status ?? [],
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

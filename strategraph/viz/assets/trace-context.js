// What fills the window at a turn, what has left it, and where that went.

const PARTS = { prompt: "Prompt", tools: "Tools", user: "User", notes: "Notes", model: "Model", results: "Results" };
const FATES = { whole: "in the window", shortened: "shortened", named: "named in a note", recall: "by recall only", log: "only in the log" };

function partOf({ role, origin }) {
  if (role === "tool") return "results";
  return { prompt: "prompt", user: "user", model: "model" }[origin] ?? "notes";
}

/** A request's tokens by part. Providers count only the whole, so our estimates of the parts are scaled to add up to it. */
function partsOfRequest(trace, call) {
  if (call.parts) return call.parts;
  const estimates = { ...trace.tokensOf(call.view), tools: call.schema_tokens ?? 0 };
  for (const message of call.onTheirWay ?? []) estimates[partOf(message)] = (estimates[partOf(message)] ?? 0) + message.tokens;
  const scale = call.input_tokens / (Math.max(call.estimate ?? 0, sum(Object.values(estimates))) || 1);
  return (call.parts = { scale, ...Object.fromEntries(Object.keys(PARTS).map((part) => [part, (estimates[part] ?? 0) * scale])) });
}

/** A compression's sizes include the task or the results that enter the history only with the next request. */
function onTheirWay(trace, { history, turnsBefore, views, step }) {
  const next = history.turns[turnsBefore];
  if (!next || trace.steps[next.step].run !== trace.steps[step].run) return [];
  const had = new Set(trace.view(views[1]).map((index) => trace.messages[index].id));
  return trace.view(next.view).map((index) => trace.messages[index]).filter((message) => !had.has(message.id) && !isNote(message));
}

/** One side of a compression, 0 or 1, as if it were a request. */
function sideOf(compression, side) {
  const { history, turnsBefore, seq } = compression;
  const { tools, schema_tokens, window } = history.turns[turnsBefore - 1 + side] ?? history.turns[turnsBefore - 1] ?? history.turns[0] ?? {};
  return { history, tools, schema_tokens, window, seq: seq + side, turn: turnsBefore + 1, view: compression.views[side],
    input_tokens: compression[side ? "after" : "before"].tokens };
}

/** The request that a row is about: its own, the one that it leads to, or the last before it. */
function requestOf(trace, row) {
  if (row.call) return row.call;
  const compression = row.compression ?? row.items.find((item) => item.type === "compression");
  const { turns } = trace.historyOf(row.step);
  if (compression) return turns[compression.turnsBefore] ?? sideOf(compression, 1);
  const count = row.said ? row.said.turnsBefore + 1 : (row.tool ?? row.event)?.turnsBefore ?? row.step.turnsSoFar;
  return turns[clamp(count, 1, turns.length) - 1];
}

/** Where each message stands at a request. `removed` has, by id, those that compressions have taken out of it. */
function windowAt(trace, call) {
  const view = trace.view(call.view);
  const shown = new Map(view.map((index) => [trace.messages[index].id, trace.messages[index]]));
  const [named, removed] = [new Map(), new Map()];
  const newest = [...shown.keys()].reduce((a, b) => Math.max(a, b), 0);
  for (const index of view.filter((each) => isNote(trace.messages[each]))) {
    const written = trace.message(index);
    const mentions = [...written.content.matchAll(/\bm(\d+)(?: to m(\d+))?\b/g)];
    // A message's own line says more than the stretch that it is in.
    for (const { 1: first, 2: last = first, index: at } of mentions.sort((a, b) => Boolean(a[2]) - Boolean(b[2]))) {
      for (let id = Number(first); id <= Math.min(last, newest); id++) if (!named.has(id)) named.set(id, { note: written, at });
    }
  }
  for (const by of call.history.compressions.filter(({ seq, undoneAt }) => seq < call.seq && !(undoneAt < call.seq))) {
    for (const index of trace.changesOf(by).removed) {
      if (!shown.has(trace.messages[index].id)) removed.set(trace.messages[index].id, { index, by });
    }
  }
  const canRecall = trace.offers[call.tools]?.some((index) => trace.schemas[index].name === "recall") ?? false;
  function fateOf(id) {
    const original = trace.messages[call.history.entered.get(id)?.message];
    const now = shown.get(id);
    if (now) return original && (original.content !== now.content || original.tool_calls?.some((each, i) =>
      each.arguments !== now.tool_calls?.[i]?.arguments)) ? "shortened" : "whole";
    if (!removed.has(id)) return "log"; // It lapsed or was rolled back, and recall refuses it.
    return named.has(id) ? "named" : canRecall ? "recall" : "log";
  }
  return { call, view, named, removed, canRecall, fateOf };
}

const fateMark = (fate, text = FATES[fate]) => el("span", { class: `fate fate-${fate}` }, text);

/** The line of a note that names a message, or the part of a long line that is near it. */
function mentionOf({ note: { content }, at }) {
  const start = content.lastIndexOf("\n", at) + 1;
  const [line] = content.slice(Math.max(start, at - 60), at + 300).split("\n");
  return `${start < at - 60 ? "…" : ""}${line}`.toWellFormed();
}

/** How the model can still get at a removed message. */
function whereabouts(window, id) {
  const mention = window.named.get(id);
  return [
    mention ? `The note ${handleOf(mention.note)} names it. ` : "No note in the window names it. ",
    window.canRecall ? ["The model can read it with ", el("code", {}, `recall(handle="m${id}")`), "."]
      : "The model has no recall tool, so it is only in the log.",
    mention && el("q", {}, mentionOf(mention)),
  ].filter(Boolean);
}

function removedRows(page, window, indexes) {
  const quiet = { ...page, pattern: null }; // A message is found where it entered, not where it left.
  return messageRows(quiet, indexes, (index) => {
    const { id } = page.trace.messages[index];
    const [fate, entered] = [window.fateOf(id), window.call.history.entered.get(id)];
    return {
      mark: fateMark(fate, fate === "named" ? `in note ${handleOf(window.named.get(id).note)}` : FATES[fate]),
      more: () => el("p", { class: "whereabouts" }, entered && [link("Where it came in", () => page.goTo(entered)), ". "], whereabouts(window, id)),
    };
  });
}

const fateCounts = (window, ids) => Object.entries(Object.groupBy(ids, window.fateOf))
  .sort(([a], [b]) => Object.keys(FATES).indexOf(a) - Object.keys(FATES).indexOf(b))
  .map(([fate, some]) => fateMark(fate, `${formatNumber(some.length)} ${FATES[fate]}`));

/** What became of the messages that a row brought, if a compression has removed any. */
function laterFates(page, row) {
  const { trace } = page;
  const history = trace.historyOf(row.step);
  const ids = new Set(row.items.map((item) => trace.messages[item.result?.message ?? item.message]?.id));
  const gone = history.compressions.flatMap((by) => trace.changesOf(by).removed
    .filter((index) => ids.delete(trace.messages[index].id)).map((index) => ({ by, ...trace.messages[index] })));
  if (!gone.length) return null;
  const last = history.compressions.findLast((each) => !each.undoneAt);
  const latest = last && windowAt(trace, sideOf(last, 1));
  return block("fates-later", "Where it went", [...Map.groupBy(gone, ({ by }) => by)].map(([by, messages]) => {
    const window = windowAt(trace, sideOf(by, 1));
    return messages.map(({ id, role }) => el("p", { class: `whereabouts fate-${window.fateOf(id)}` },
      link(`m${id} (${role}) left the window before turn ${by.turnsBefore + 1}`, () => page.goTo(by)), ". ",
      whereabouts(window, id), window.named.has(id) && latest?.removed.has(id) && !latest.named.has(id) && "The latest note no longer names it."));
  }));
}

/** A bar of [part, tokens, title], out of `most` tokens. */
const tokenBar = (pieces, most) => el("div", { class: "token-bar" }, pieces.filter(([, tokens]) => tokens > 0).map(([part, tokens, title]) =>
  el("span", { class: `part-${part}`, title, style: { width: `${(100 * tokens) / most}%` } })));

const requestBar = (trace, call, most) => tokenBar(Object.entries(PARTS).map(([part, name]) => {
  const tokens = partsOfRequest(trace, call)[part];
  return [part, tokens, `${name}: ${formatNumber(tokens)} tokens`];
}), most);

const fullness = ({ input_tokens: tokens, window }) => (window
  ? `${formatNumber(tokens)} of ${formatNumber(window)} tokens (${Math.round((100 * tokens) / window)}%)` : `${formatNumber(tokens)} tokens`);

const incompleteNote = (page, call) => "missing" in call && (page.live && page.trace.steps[call.step].status === "unfinished"
  ? note("The rest of this turn is logged when its step ends.")
  : el("p", { class: "note bad" }, "This step did not complete, so the log has neither the reply nor what the step changed before the call. ",
    call.missing > 0 && `The request had ${plural(call.missing, "more message")} than shown.`));

/** The pane that lists a request's window, and all that is out of it. */
function contextPane(outer, call) {
  if (!call) return note("No model has been sent this history.");
  const page = { ...outer, pattern: null };
  const { trace } = page;
  const window = windowAt(trace, call);
  const parts = partsOfRequest(trace, call);
  const schemas = trace.offers[call.tools]?.map((index) => trace.schemas[index]) ?? [];
  const byPart = Object.groupBy(window.view, (index) => partOf(trace.messages[index]));
  const rowsOf = (indexes) => messageRows(page, indexes, (index) => ({ scale: parts.scale,
    mark: window.fateOf(trace.messages[index].id) === "shortened" && fateMark("shortened") }));
  const size = (index) => trace.messages[index].tokens;
  const asSent = ({ id: _, origin: __, tokens: ___, ...message }) => message;

  const partRow = ([part, name]) => parts[part] > 0 && fold({ class: `part part-${part}` }, [
    el("b", {}, name), el("span", { class: "count" }, part === "tools" ? plural(schemas.length, "tool") : plural(byPart[part].length, "message")),
    tokenBar([[part, parts[part]]], call.input_tokens), el("span", { class: "size" }, formatNumber(parts[part])),
  ], () => (part === "tools" ? schemas.map((schema) => jsonDetails(page, [el("b", {}, schema.name), el("span", { class: "preview" }, schema.description)], () => schema))
    : [byPart[part].length > 2 && note("The largest first."), rowsOf(byPart[part].toSorted((a, b) => size(b) - size(a)))]));

  const groups = [...Map.groupBy(window.removed.values(), ({ by }) => by)].reverse();
  const removedGroup = ([by, some], i) => fold({ class: "removed" }, [
    el("b", {}, `Before turn ${by.turnsBefore + 1}`), el("span", { class: "fates" }, fateCounts(window, some.map(({ index }) => trace.messages[index].id))),
  ], () => removedRows(page, window, some.map(({ index }) => index)), i === 0);

  return [
    el("header", {}, el("h2", {}, `The window at turn ${call.turn}`), facts(fullness(call), plural(window.view.length + (call.missing ?? 0), "message"))),
    incompleteNote(page, call),
    Object.entries(PARTS).map(partRow),
    fold({ class: "request json" }, "The messages in order", () => rowsOf(window.view)),
    jsonDetails(page, "The whole request as JSON", () => ({ messages: window.view.map((index) => asSent(trace.message(index))), tools: schemas })),
    schemas.length === 0 && note("No tools were on offer", byPart.results && ", so a provider gets calls and results as plain text", "."),
    el("h3", {}, "Out of the window", groups.length > 0 && el("span", { class: "facts" }, plural(window.removed.size, "message"))),
    groups.length ? pagedList(groups, removedGroup, 20) : note("No compression has removed a message yet."),
  ];
}

// The rows of the list: one a step, or the story, in which a turn has its reply, its tools and the steps between.
// A row is {kind, step, items, steps}. The story leaves out only what another item shows already.

/** These say nothing that the turn around them does not. */
const QUIET_EVENTS = ["state", "memory_opened", "memory_changed", "plan_updated", "requirement_changed", "memory_tidied"];

const handedTo = (item) => item.type === "tool" && item.is_error === false && item.name.match(/^transfer_to_(.+)/)?.[1];

const askedInside = (step) => step.inside.some((inner) => inner.status === "paused" || askedInside(inner));

const stepRows = (trace) => trace.order.map((step) =>
  (step.plainRow = { kind: "step", step, items: step.items, steps: [step], call: step.items.find(isTurn) }));

/** Also gives each step its `rows`, those that begin in it, and the `row` that holds it; and each item its `row`. */
function storyRows(trace) {
  const rows = [];
  const turns = new Map();
  const results = new Set();
  let waiting = { items: [], steps: [] };
  for (const step of trace.steps) step.rows = [];

  function begin(kind, step, fields) {
    const row = { kind, step, ...waiting, ...fields };
    waiting = { items: [], steps: [] };
    row.nth = step.rows.push(row) - 1;
    rows.push(row);
    return row;
  }
  const ownRow = (step) => step.rows.find((row) => row.kind === "step") ?? begin("step", step);

  function rowOfItem(step, item, turn) {
    const message = trace.messages[item.message];
    if (isTurn(item)) return turns.set(item.history, begin("turn", step, { call: item })).get(item.history);
    if (item.type === "compression") return begin("compression", step, { compression: item });
    if (item.type === "call") return step.items.some((each) => each.type === "compression") ? step.rows.at(-1) ?? waiting : ownRow(step);
    if (item.type === "tool") return turn ?? ownRow(step);
    if (item.type === "event" && QUIET_EVENTS.includes(item.name)) return turn ?? waiting;
    // The row of a step that runs others would tell its end too early.
    if (item.type === "event" && step.inside.length) {
      return item.name === "run_resumed" && rows.at(-1)?.step === step ? rows.at(-1) : begin("event", step, { event: item });
    }
    if (item.type !== "message") return ownRow(step);
    if (message.origin === "user") return begin("user", step, { said: item });
    if (message.role === "assistant") return turn?.call.reply === item.message ? turn : ownRow(step);
    return waiting;
  }

  function rowOfStep(step, turn) {
    const last = rows.at(-1);
    const repeatsReply = last?.call?.reply !== undefined && outputOf(trace, step) === trace.message(last.call.reply).content;
    if (askedInside(step) || repeatsReply) return last;
    // Of the steps that stopped together, one is enough.
    const stopped = step.status && !(step.status === "stopped" || (step.status === "unfinished" && step.inside.length));
    if (step.error || stopped) return ownRow(step);
    if (step.rows.length) return step.rows.at(-1);
    // A node of the user's own is the story, until a model takes over.
    return turn ?? (trace.kindOf(step) === "custom" && !step.inside.length ? ownRow(step) : waiting);
  }

  for (const { step, item } of trace.sequence) {
    if (item?.type === "message" && results.has(item.message) && trace.messages[item.message].role === "tool") continue;
    if (item?.name === "question" && askedInside(step)) continue;
    const turn = turns.get(trace.historyOf(step));
    if (item) {
      rowOfItem(step, item, turn).items.push(item);
      if (item.result) results.add(item.result.message);
      if (handedTo(item)) begin("handoff", step, { tool: item });
    } else {
      rowOfStep(step, turn).steps.push(step);
      if (!step.scope && (step.next === "finish" || !["paused", undefined].includes(step.status))) turns.clear();
    }
  }
  for (const list of ["items", "steps"]) rows.at(-1)?.[list].push(...waiting[list]);
  for (const row of rows) for (const each of [...row.items, ...row.steps]) each.row = row;
  return rows;
}

/** The calls of a turn: those that ran, and those that the reply asks for and that have not. */
function callsOf(trace, row) {
  const ran = row.items.filter((item) => item.type === "tool");
  const asked = row.kind === "turn" ? trace.messages[row.call.reply]?.tool_calls ?? [] : [];
  return [...ran, ...asked.filter(({ id }) => !ran.some((tool) => tool.call_id === id))
    .map(({ name, arguments: written }) => ({ type: "tool", name, arguments: written, ran: false }))];
}

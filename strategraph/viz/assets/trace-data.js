// A trace's tables, which updates from `TraceBuilder` fill, and what follows from them: order, turns and views.

const TABLES = ["runs", "steps", "items", "graphs", "schemas", "offers", "values", "texts", "messages", "views"];

const stepName = (step) => (step.scope ? `${step.scope}/${step.node}` : step.node);
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const asJson = (value) => JSON.stringify(value, null, 2);
const asText = (value) => (typeof value === "string" ? value : asJson(value));
const handleOf = (message) => `m${message.id}`;
const isTurn = (item) => item.type === "call" && "view" in item;
const isNote = (message) => message.origin === "summary" && message.role !== "tool";
const isFailure = (item) => (item.type === "tool"
  ? Boolean(item.is_error || Number(item.exit)) : item.type === "event" && item.name === "model_failed");

function formatSeconds(seconds) {
  if (!Number.isFinite(seconds)) return "–";
  if (seconds < 0.9995) return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
  const whole = Math.round(seconds);
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${formatNumber(Math.floor(whole / 60))} min ${whole % 60} s`;
}

/** A graph and those inside it, as [what the ids of its boxes begin with, the graph, its path]. */
const partsOf = (graph, within = "", path = "") => [[within, graph, path], ...graph.nodes.flatMap(({ name, parts = [] }, n) =>
  parts.flatMap((part, k) => partsOf(part, `${within}n${n}p${k}`, `${path}${name}${parts.length > 1 ? `[${k}]` : ""}/`)))];

/** A call's arguments as [name, text], without JSON's quotes and escapes. What is no object stays as it was written. */
function argumentsOf({ arguments: written = "" }) {
  // A long number would otherwise lose digits.
  const exactly = (_, value, parsed) => (typeof value === "number" && parsed?.source ? JSON.rawJSON(parsed.source) : value);
  try {
    const parsed = JSON.parse(written, exactly);
    if (written.trimStart().startsWith("{")) {
      return Object.entries(parsed).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
    }
  } catch {
    // Models do write broken JSON.
  }
  return written ? [["", written]] : [];
}

/** Such as `bash ls -la` or `read_log day=17`. */
function callText(call) {
  const given = argumentsOf(call);
  const speaksForItself = given.length === 1 && !/^(-?[\d.]+|true|false|null)$/.test(given[0][1]);
  return [call.name, ...given.map(([name, text]) => (speaksForItself ? text : `${name}=${text}`))].join(" ");
}

const messageText = ({ content, tool_calls: calls = [] }) => [content, ...calls.map(callText)].filter(Boolean).join("\n");

class Trace {
  #views = [];
  #parts = [];

  constructor() {
    for (const table of TABLES) this[table] = [];
    this.arrange();
  }

  /** Rows are copied, since they get fields of ours, and the same update may go to another trace. */
  apply(update) {
    this.session = update.session;
    for (const table of TABLES) {
      for (const [number, row] of Object.entries(update[table] ?? {})) {
        this[table][number] = table === "steps" || table === "items" ? { ...row } : row;
      }
    }
  }

  /**
   * Works out `order`, each step before those that it ran; `sequence`, the items and the ends of steps as a reader
   * meets them; and each history's turns and compressions.
   */
  arrange() {
    Object.assign(this, { order: [], sequence: [], histories: [] });
    const outermost = [];
    for (const step of this.steps) Object.assign(step, { items: [], inside: [] });
    for (const item of this.items) this.steps[item.step]?.items.push(item);
    for (const step of this.steps) (this.steps[step.parent]?.inside ?? outermost).push(step);
    const walk = (step, depth) => {
      const history = this.historyOf(step);
      Object.assign(step, { depth, position: this.order.push(step) - 1 });
      step.items.sort((a, b) => a.seq - b.seq);
      let next = 0;
      const readUpTo = (seq) => {
        for (; step.items[next]?.seq < seq; next++) this.#read(step, step.items[next], history);
      };
      for (const inner of step.inside.sort((a, b) => a.lane - b.lane)) {
        readUpTo(inner.seq);
        walk(inner, depth + 1);
      }
      readUpTo(Infinity);
      Object.assign(step, { lastInside: this.order.length - 1, turnsSoFar: history.turns.length });
      this.sequence.push({ step });
    };
    for (const step of outermost) walk(step, 0);
  }

  #read(step, item, history) {
    this.sequence.push({ step, item });
    Object.assign(item, { history, turnsBefore: history.turns.length });
    if (isTurn(item)) {
      Object.assign(item, { turn: history.turns.push(item), brought: [] });
    } else if (item.type === "compression") {
      history.compressions.push(item);
    } else if (item.type === "message") {
      const { id, origin, role } = this.messages[item.message];
      history.entered.set(id, item);
      item.before = history.last;
      if (origin !== "prompt") history.last = id;
      if (origin === "model" || role === "tool") history.turns.at(-1)?.brought.push(id);
    } else if (item.type === "history") {
      history.last = this.view(item.view).map((index) => this.messages[index])
        .findLast(({ origin }) => origin !== "prompt" && origin !== "summary")?.id;
    } else if (item.type === "event" && item.name === "rolled_back") {
      for (const each of history.compressions) if (each.seq > item.data.to_seq) each.undoneAt ??= item.seq;
    }
  }

  historyOf(step) {
    return (this.histories[step.history ?? 0] ??= { turns: [], compressions: [], entered: new Map(),
      name: step.history ? step.scope.slice(0, step.scope.lastIndexOf("]") + 1).replaceAll("[]", "") : "" });
  }

  /** The graph that has a step's node. */
  graphOf(step) {
    const parts = "graph" in step && (this.#parts[step.graph] ??= new Map(partsOf(this.graphs[step.graph])));
    return (parts && parts.get(step.within ?? "")) || { nodes: [], edges: [] };
  }

  kindOf(step) {
    return (step.kind ??= this.graphOf(step).nodes.find((node) => node.name === step.node)?.kind
      ?? (step.node === "start" ? "end" : "custom"));
  }

  message(index) {
    const message = this.messages[index];
    return { ...message, content: this.texts[message.content], images: message.images?.map((i) => this.texts[i]) };
  }

  /** The indexes of a view's messages. */
  view(number) {
    const { indexes, length } = this.#unfolded(number);
    return indexes.slice(0, length);
  }

  /** A view's estimated tokens, by the part of the window that they fill. */
  tokensOf(number) {
    return this.#unfolded(number).tokens;
  }

  /** A view that only adds to the one before shares its array, so all of them together cost what the log does. */
  #unfolded(number) {
    while (this.#views.length <= number) {
      const [from, ...pieces] = this.views[this.#views.length];
      const base = this.#views[from] ?? { indexes: [], length: 0, tokens: {} };
      const grows = pieces[0]?.[0] === 0 && pieces[0][1] === base.indexes.length && pieces.slice(1).every(Number.isInteger);
      const [indexes, tokens] = grows ? [base.indexes, { ...base.tokens }] : [[], {}];
      const added = grows ? pieces.slice(1)
        : pieces.flatMap((piece) => (Array.isArray(piece) ? base.indexes.slice(piece[0], piece[0] + piece[1]) : piece));
      for (const index of added) {
        const part = partOf(this.messages[index]);
        tokens[part] = (tokens[part] ?? 0) + this.messages[index].tokens;
        indexes.push(index);
      }
      this.#views.push({ indexes, length: indexes.length, tokens });
    }
    return this.#views[number];
  }

  /** What a compression did, as indexes of messages. */
  changesOf(compression) {
    if (compression.changes) return compression.changes;
    const [before, after] = compression.views.map((number) => this.view(number));
    const [was, is] = [before, after].map((view) => new Map(view.map((index) => [this.messages[index].id, this.messages[index]])));
    const change = (index) => {
      const now = this.messages[index];
      const old = was.get(now.id);
      if (!old) return "written";
      return old.content === now.content && old.tokens === now.tokens ? "kept" : "shortened";
    };
    return (compression.changes = { written: [], kept: [], shortened: [], ...Object.groupBy(after, change),
      removed: before.filter((index) => !is.has(this.messages[index].id)) });
  }
}

// One session on the page: its chat, its graph and its trace. With no name, it is one that has yet to begin.

/** The part of the address whose names begin with `prefix`. */
const addressUnder = (prefix) => ({
  get: (name) => address.get(prefix + name),
  oneOf: (name, choices) => address.oneOf(prefix + name, choices),
  set: (changes, options) => address.set(Object.fromEntries(Object.entries(changes).map(([name, value]) => [prefix + name, value])), options),
  watch: (names, draw) => address.watch(names.map((name) => prefix + name), draw),
});

/** Returns {node, name, prefix, take(update), setAgent(agent), focus(), destroy()}. */
function branchView(name, prefix, { onNamed, onForked, onClose }) {
  let state = { status: name ? "opening" : "new" };
  let agent, trace, frame, busy;
  let hasRun = false;

  const chat = chatLog({ onFork: fork, onPick(place) {
    showTrace(true);
    if (node.matches(".wide")) widen.click();
    trace.show(place);
  } });
  const [graph, needs] = [graphCard(), prompts(name, act, () => requestAnimationFrame(() => box.focus()))];
  const about = el("div", { class: "about" });
  const refusal = el("p", { class: "refusal", role: "alert" });
  const box = keeping(`typed ${name}`, messageBox({ "aria-label": "Message" }, send));
  const sending = action("Send", send, { class: "primary" });
  const stop = action("Stop", () => act("stop"), { class: "stop", hidden: true });
  const traceHost = el("div", { class: "trace-host" });
  const widen = action("Big graph", () => (widen.ariaPressed = String(node.classList.toggle("wide"))),
    { class: "widen", "aria-pressed": "false", title: "Give the graph the room of the trace" });
  const views = [false, true].map((isTrace) => action(isTrace ? "Trace" : "Chat", () => showTrace(isTrace)));
  const node = el("article", { class: "branch", "aria-label": name ? `Session ${name}` : "A new session" },
    el("header", {}, about, widen, el("div", { class: "switch" }, views), action("×", onClose, { class: "close", "aria-label": "Close this branch" })),
    el("section", { class: "talk card" }, chat.node, needs.node, refusal, el("div", { class: "composer" }, box, stop, sending)),
    graph.node, traceHost);
  showTrace(Boolean(address.get(`${prefix}step`)));

  /** Side by side, there is room only for the chat or for the trace. */
  function showTrace(isTrace) {
    node.classList.toggle("tracing", isTrace);
    views.forEach((button, i) => (button.ariaPressed = String(Boolean(i) === isTrace)));
  }

  /** Gives the session's name, or nothing if the server refused. One at a time, so a double click counts once. */
  async function act(what, body = {}) {
    if (busy && what !== "stop") return;
    busy = true;
    fill(refusal);
    try {
      const { session } = await server.ask(what, { session: name, ...body });
      graph.showPath();
      if (what !== "stop") address.set({ [`${prefix}step`]: null }, { replace: true });
      redraw();
      return session;
    } catch (error) {
      fill(refusal, error.message);
    } finally {
      busy = false;
    }
  }

  async function send() {
    const text = box.value;
    const session = text.trim() && await act("say", { text });
    if (!session) return;
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    forTheTab.set(`typed ${name}`, "");
    forTheTab.set(`typed ${session}`, box.value);
    if (!name) onNamed(session);
  }

  /** To take a run's first turn again is to give its task again, which the graph's first nodes may need. */
  function fork(chosen) {
    const previous = chosen.kind !== "user" && chat.find(chosen.before);
    const entry = previous?.is_task ? previous : chosen;
    forkDialog({ session: name, entry, variant: state.variant ?? {}, agent, onForked });
  }

  function mountAnew() {
    trace?.destroy();
    chat.clear();
    hasRun = false;
    trace = mountTrace(traceHost, { address: addressUnder(prefix), graphIn: graph.path, watched: true,
      actions: ({ kind }) => [{ label: kind === "user" ? "Edit and fork" : "Fork here",
        run: ({ handle, before, text }) => fork(chat.find(handle) ?? { kind, before, text }) }] });
  }

  let shownAbout;
  function draw() {
    frame = null;
    const { status, variant: { compressor, window } = {} } = state;
    const steers = ["running", "elsewhere", "paused", "unfinished"].includes(status);
    if (shownAbout !== (shownAbout = JSON.stringify([status, compressor, window]))) {
      fill(about, el("h2", {}, name ?? "New session"), name && statusBadge(status),
        (compressor || window) && el("span", { class: "variant" }, [compressor, window && `window ${formatNumber(window)}`].filter(Boolean).join(" · ")));
      box.placeholder = steers ? "Steer the run" : status === "missing" ? "No such session. Begin it?" : "Message";
      stop.hidden = status !== "running";
    }
    if (state.why) fill(refusal, state.why);
    node.dataset.status = status;
    node.classList.toggle("idle", status === "new" || status === "missing");
    chat.show(state);
    needs.show(state);
    if (agent) graph.show(agent, hasRun);
  }
  const redraw = () => (frame ??= requestAnimationFrame(draw));

  mountAnew();
  draw();
  return {
    node,
    name,
    prefix,
    focus: () => box.focus(),
    setAgent: (latest) => redraw(agent = latest),
    take(update) {
      if (update.fresh) mountAnew();
      if (update.trace) {
        hasRun ||= Boolean(update.trace.graphs);
        trace.update(update.trace);
        chat.add(update.chat);
      }
      if (update.state) trace.setLive(["running", "elsewhere"].includes((state = update.state).status));
      redraw();
    },
    destroy() {
      cancelAnimationFrame(frame);
      trace.destroy();
      node.remove();
    },
  };
}

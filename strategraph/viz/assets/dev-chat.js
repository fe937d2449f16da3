// The conversation. Only its latest entries exist, so its cost does not depend on its length.

const ENTRIES_AT_ONCE = 40;

/** Returns {node, add(entries), show(state), clear(), find(handle)}. */
function chatLog({ onPick, onFork }) {
  let [entries, first, results, raised, unfolded] = [[], 0, {}, {}, 0];
  const nodes = new Map();
  const changed = new Set();
  let atTheEnd = true;
  let shownDrafts;

  const earlier = action("Show earlier", () => {
    const fromTheEnd = node.scrollHeight - node.scrollTop;
    const before = first;
    first = Math.max(first - ENTRIES_AT_ONCE, 0);
    logged.prepend(...entries.slice(first, before).map(made));
    earlier.hidden = !first;
    [unfolded, atTheEnd] = [entries.length - first, false];
    node.scrollTop = node.scrollHeight - fromTheEnd;
  }, { class: "earlier", hidden: true });
  const [logged, unlogged] = [el("div"), el("div")];
  const empty = el("div", { class: "empty" }, el("b", {}, "Say something to begin."),
    el("p", {}, "Saving your file reloads it. From any turn you can fork."));
  const content = el("div", {}, earlier, logged, unlogged);
  const node = el("div", { class: "chat", role: "log", "aria-label": "The conversation", tabindex: 0 }, empty, content);
  // Only the reader scrolls up. What we scroll or remove must not count as that.
  let top = 0;
  node.addEventListener("scroll", () => {
    if (node.scrollHeight - node.scrollTop - node.clientHeight < 24) atTheEnd = true;
    else if (node.scrollTop < top) atTheEnd = false;
    top = node.scrollTop;
  });
  function keepUp() {
    if (atTheEnd) node.scrollTop = node.scrollHeight;
    top = node.scrollTop;
  }
  const sizes = new ResizeObserver(keepUp);
  for (const each of [node, content]) sizes.observe(each);

  function callLine(call) {
    const { result, failed } = "result" in call ? call : results[call.id] ?? {};
    const lines = raised[`${call.id} ${call.name}`];
    return el("div", { class: failed ? "call failed" : "call" },
      el("code", {}, el("b", {}, call.name), " ", call.arguments), result && el("span", { title: result }, result),
      failed && lines && problemView({ lines }));
  }

  const words = (text) => text && (text.length > 20000 ? textBlock(text) : el("p", {}, text));

  function made(entry) {
    const { kind, text, calls = [], by } = entry;
    const place = entry.handle ?? entry.seq;
    const tools = [place && kind !== "compression" && action("Trace", () => onPick(place), { title: "Show this in the trace" }),
      "before" in entry && action(kind === "user" ? "Edit" : "Fork", () => onFork(entry), { title: "Fork from here" })].filter(Boolean);
    const one = el("div", { class: `entry ${kind}` }, by && el("small", {}, by),
      kind === "compression" ? action(text, () => onPick(place)) : words(text), calls.map(callLine),
      tools.length > 0 && el("div", { class: "tools" }, tools));
    return nodes.set(entry.id, one).get(entry.id);
  }

  return {
    node,
    find: (handle) => entries.find((entry) => entry.handle === handle),
    add(some) {
      for (const entry of some) {
        entries[entry.id] = entry;
        changed.add(entry.id);
      }
    },
    clear() {
      [entries, first, atTheEnd] = [[], 0, true];
      for (const each of [nodes, changed]) each.clear();
      fill(logged);
      keepUp();
    },
    show({ drafts = [], waiting = [], results: latest = {}, raised: lines = {}, status, problem }) {
      const lastReply = entries.findLast((entry) => entry.calls);
      if (lastReply && JSON.stringify(latest) !== JSON.stringify(results)) changed.add(lastReply.id);
      [results, raised] = [latest, lines];
      // While the reader is further up, nothing is taken from under them until very much has been added.
      if (atTheEnd || entries.length - first > unfolded + ENTRIES_AT_ONCE * 10) first = Math.max(entries.length - ENTRIES_AT_ONCE, first);
      for (const [id, old] of nodes) if (id < first && nodes.delete(id)) old.remove();
      for (const id of [...changed].filter((each) => each >= first).sort((a, b) => a - b)) {
        if (nodes.has(id)) nodes.get(id).replaceWith(made(entries[id]));
        else logged.append(made(entries[id]));
      }
      if (changed.size === entries.length) requestAnimationFrame(keepUp); // Made anew, it may have the size that it had.
      changed.clear();
      earlier.hidden = !first;
      empty.hidden = entries.length > 0 || status !== "new";
      node.classList.toggle("explained", Boolean(problem)); // The prompt under it has the error, with its lines.
      const now = JSON.stringify([drafts, waiting, drafts.some((draft) => draft.calls?.length) && results]);
      if (now === shownDrafts) return;
      shownDrafts = now;
      fill(unlogged, drafts.map(({ text, reasoning, calls = [], by }) => el("div", { class: "entry reply draft" }, by && el("small", {}, by),
        reasoning && el("p", { class: "reasoning" }, reasoning.slice(-600).toWellFormed()), words(text), calls.map(callLine))),
      waiting.map((text) => el("div", { class: "entry user waiting" }, words(text), el("small", {}, "waits for the next model call"))));
    },
  };
}

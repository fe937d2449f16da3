// What a session needs from the user: an approval, an answer, or a way on after it has stopped.

const problemView = ({ message, lines }) => el("div", { class: "problem-view" }, message && el("p", {}, message),
  lines.map(({ file, number, function: name, code }) => el("div", { class: "line" },
    el("span", {}, el("b", {}, `${file}, line ${number}`), name && name !== "<module>" && `, in ${name}`), el("code", {}, code))));

/** Enter submits, and Shift+Enter begins a line. */
const messageBox = (attributes, submit) => el("textarea", { rows: 1, ...attributes, onkeydown(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  submit();
} });

/** Makes what is typed in this box outlast a reload of the page. */
function keeping(key, box) {
  box.value = forTheTab.get(key) ?? box.value;
  box.addEventListener("input", () => forTheTab.set(key, box.value));
  return box;
}

const STOPS = {
  failed: "The run failed", limit: "The run reached a limit", cancelled: "The run was stopped",
  unfinished: "This run has no end: it was killed, or another process has it", "rolling back": "A rollback stopped halfway",
};
const GRAPHS = { new: "the new graph", old: "the graph that it began with" };

function approval({ id, tool, arguments: written }, go, keep) {
  const reason = keep("reason", el("input", { type: "text", placeholder: "A reason, for the model (optional)", "aria-label": "Reason" }));
  const editor = el("textarea", { class: "code", "aria-label": "Arguments, as JSON", spellcheck: "false", hidden: true });
  editor.value = written;
  const shown = el("pre", { tabindex: 0 }, written);
  const decide = (decision) => go("decide", { question: id, decision, reason: reason.value, arguments: editor.value });
  // The second click of a double one may land on the next approval, which nobody has read.
  const allow = action("Allow", ({ detail }) => detail < 2 && decide(editor.hidden ? "allow" : "edit"), { class: "primary" });
  const edit = action("Edit", () => {
    shown.hidden = !(editor.hidden = !editor.hidden);
    fill(allow, editor.hidden ? "Allow" : "Allow as edited");
    fill(edit, editor.hidden ? "Edit" : "Undo edit");
    editor.focus();
  });
  if (keep("arguments", editor).value !== written) edit.click();
  return { body: [el("h3", {}, "Run ", el("code", {}, tool), "?"), shown, editor, reason], buttons: [allow, action("Deny", () => decide("deny")), edit] };
}

function question({ id, node }, go, keep) {
  const submit = () => go("answer", { question: id, text: box.value });
  const box = keep("answer", messageBox({ "aria-label": "Your answer", placeholder: "Your answer" }, submit));
  return { body: [el("h3", {}, el("code", {}, node), " is asking"), box], buttons: [action("Answer", submit, { class: "primary" })], box };
}

/** Returns {node, show(state)}. `act(action, body)` does something to the session, and `onDone()` takes the focus back. */
function prompts(session, act, onDone) {
  const [trouble, body, change, buttons] = [el("div"), el("div", { class: "fields" }), el("div", { class: "changed" }), el("div", { class: "buttons" })];
  const node = el("div", { class: "prompt", role: "group", "aria-label": "What the run needs", hidden: true }, body, trouble, change, buttons);
  const choice = el("select", { "aria-label": "The graph to go on with" });
  const go = (name, given) => act(name, { ...given, graph: choice.value || null });
  const shown = {};
  const differs = (part, ...values) => shown[part] !== (shown[part] = JSON.stringify(values));
  let ways = [];

  function contentOf({ status, question: asked, node: place, unanswered }) {
    const keep = (field, box) => keeping(`${field} ${asked.id} ${session}`, box);
    if (status === "paused") return (asked.tool ? approval : question)(asked, go, keep);
    const resume = action("Resume", () => go("resume"), { class: "primary" });
    if (unanswered) return { body: el("h3", {}, "The model has yet to answer"), buttons: [resume] };
    return status in STOPS && { body: el("h3", {}, STOPS[status], status !== "unfinished" && [" at ", el("code", {}, place)]), buttons: [resume] };
  }

  return {
    node,
    show(state) {
      // Each part only if it differs, so that a reload of the file takes away nothing that is being typed.
      if (differs("content", state.status, state.question, state.status in STOPS && state.node, state.unanswered)) {
        const [content, hadFocus] = [contentOf(state), node.contains(document.activeElement)];
        node.hidden = !content;
        node.dataset.kind = content.box ? "question" : state.status;
        fill(body, content.body);
        fill(buttons, ways = content.buttons ?? [], !state.unanswered && action("Abandon", () => act("abandon"),
          { class: "quiet", title: "Give this run up. The conversation stays." }));
        // Never away from a box that is being typed in.
        if (!document.activeElement.value && (hadFocus || node.closest(".branch:focus-within"))) content.box?.focus();
        if (hadFocus && !content.box) onDone();
      }
      if (differs("problem", state.problem)) fill(trouble, state.problem && problemView(state.problem));
      const { graphs } = state;
      for (const way of ways) way.disabled = graphs?.length === 0;
      if (!differs("graphs", graphs, graphs && state.node)) return;
      fill(choice, graphs?.map((value) => el("option", { value }, GRAPHS[value])));
      fill(change, graphs && [graphs.includes("new") ? "The graph has changed. " : ["The new graph has no ", el("code", {}, state.node), ". "],
        graphs.length ? ["Go on with ", choice] : "Put it back, abandon the run, or fork an earlier turn."]);
    },
  };
}

// The dialog that forks a session.

/** `entry` is the chat's, a user's message or a reply. The fork has all that came before it. */
function forkDialog({ session, entry, variant, agent, onForked }) {
  const edits = entry.kind === "user";
  const field = (name, input) => el("label", {}, el("span", {}, name), input);
  const text = messageBox({ placeholder: edits ? null : "None: the model just takes this turn again" }, submit);
  text.value = edits ? entry.text : "";
  const compressor = el("select", { disabled: !agent.compresses },
    el("option", { value: "" }, agent.compresses ? "As in the file" : "This graph has no Compress node"),
    agent.compresses && agent.compressors.map((name) => el("option", { selected: name === variant.compressor }, name)));
  const size = el("input", { type: "number", min: 1, placeholder: "The model's own", value: variant.window,
    onkeydown: (event) => event.key === "Enter" && submit(event.preventDefault()) });
  const refusal = el("p", { class: "bad", role: "alert" });
  const fork = action("Fork", submit, { class: "primary" });

  async function submit() {
    if (fork.disabled || !size.reportValidity()) return;
    fork.disabled = true;
    try {
      const made = await server.ask("fork", { session, at: entry.before, text: text.value,
        compressor: compressor.value || null, window: size.value ? Number(size.value) : null });
      dialog.close();
      onForked(made.session);
    } catch (error) {
      fill(refusal, error.message);
      fork.disabled = false;
    }
  }

  const dialog = el("dialog", { class: "fork", "aria-label": "Fork", onclose: () => dialog.remove() },
    el("h2", {}, edits ? "Fork with this message edited" : "Fork before this turn"),
    field(edits ? "Message" : "A message to add", text),
    el("div", { class: "pair" }, field("Compressor", compressor), field("Window, in tokens", size)),
    el("p", { class: "note" }, "A compressor acts only when the window fills, so try a small one. ",
      "Earlier calls are neither repeated nor undone. New ones really run, and approvals are asked for again."),
    refusal, el("div", { class: "buttons" }, fork, action("Cancel", () => dialog.close())));
  document.body.append(dialog);
  dialog.showModal();
}

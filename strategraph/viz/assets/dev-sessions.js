// The list of the store's sessions.

const TONES = { finished: "good", running: "accent", elsewhere: "accent", paused: "asking", failed: "bad", limit: "bad", unfinished: "bad", unreadable: "bad" };
const STATUSES = { cancelled: "stopped", elsewhere: "running elsewhere" };
const statusBadge = (status) => badge(STATUSES[status] ?? status, TONES[status]);

/** `shown` names those on the page. `onOpen(name, beside)` hears of a choice. */
function sessionsDialog(shown, onOpen) {
  const list = el("div", { class: "found" });
  const search = el("input", { type: "search", placeholder: "Search names and first messages", "aria-label": "Search the sessions", oninput: load });
  let [count, asked, drawn, timer] = [50, 0];

  const open = (name, beside) => () => {
    dialog.close();
    onOpen(name, beside);
  };
  const row = ({ name, time, status, task }) => el("div", { class: "session", "aria-current": String(shown.includes(name)) },
    action([el("span", { class: "task" }, task || "No message"), statusBadge(status),
      el("small", {}, el("code", {}, name), ` · ${new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`)], open(name, false)),
    shown[0] && shown[0] !== name && action("Beside", open(name, true), { title: "Open it side by side with this one" }));

  async function load() {
    clearTimeout(timer);
    const mine = ++asked;
    const found = await server.ask("sessions", { search: search.value, count }).catch((error) => ({ why: error.message }));
    if (mine !== asked || !dialog.open) return;
    timer = setTimeout(load, 2000); // Other processes write too.
    if (drawn === (drawn = JSON.stringify(found))) return;
    fill(list, found.sessions?.length ? found.sessions.map(row) : el("p", { class: "note" }, found.why ?? "No sessions."),
      found.more && action("Show more", () => load(count += 100), { class: "more" }));
  }

  const dialog = el("dialog", { class: "sessions", "aria-label": "Sessions", closedby: "any", onclose: () => dialog.remove() },
    el("header", {}, el("h2", {}, "Sessions"), search, action("Close", () => dialog.close())), list);
  document.body.append(dialog);
  dialog.showModal();
  load();
}

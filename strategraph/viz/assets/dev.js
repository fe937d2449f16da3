// The page of `strategraph dev`: one session, or two side by side, as the address says.

{
  const SLOTS = { session: "", beside: "beside." };
  const PLACE = ["step", "search", "failed", "view", "tab"];
  const SECONDS_HIDDEN = 60;
  const LINKS = {
    down: ["The server has stopped.", " Start it again. What you have typed stays here."],
    refused: ["This page lacks the server's token.", " Each start of strategraph dev prints an address with a new one. Open that, here or in another tab, and this page goes on."],
  };
  const root = document.documentElement;
  let branches = [];
  let agent, following, hiding;

  const [link, failure] = ["link-lost", "load-failed"].map((name) => el("div", { class: `banner ${name}`, role: "alert", hidden: true }));
  const [model, loaded] = [el("span", { class: "model" }), el("span", { class: "loaded", role: "status" })];
  const stage = el("div", { class: "stage" });
  fill(document.querySelector("main"), link, failure, stage);
  document.querySelector(".masthead > div").append(model, loaded);
  const theme = document.getElementById("theme");
  theme.before(action("Sessions", () => sessionsDialog(branches.map(({ name }) => name), (name, beside) => (beside ? open(branches[0].name, name) : open(name)))),
    action("New session", () => open(null)));
  const chosenTheme = forTheBrowser.get("theme");
  if (chosenTheme && (chosenTheme === "dark") !== matchMedia("(prefers-color-scheme: dark)").matches) theme.click();
  theme.addEventListener("click", () => forTheBrowser.set("theme", root.dataset.theme));

  /** A place in a trace means nothing in another session. */
  function open(...names) {
    address.set(Object.fromEntries(Object.entries(SLOTS).flatMap(([slot, prefix], i) =>
      (address.get(slot) === names[i] && !names[1] ? [] : [[slot, names[i]], ...PLACE.map((name) => [prefix + name, null])]))));
    branches.at(-1).focus();
  }

  function showAgent() {
    const { target, problem, changes, time, loading } = agent;
    fill(document.querySelector("h1"), target);
    document.title = `${target} · strategraph dev`;
    fill(model, agent.model);
    const when = time && new Date(time * 1000).toLocaleTimeString();
    fill(loaded, loading ? "Loading…" : when && !problem && `Reloaded at ${when}${changes.length ? "" : ", with the same graph"}`);
    fill(failure, problem && [el("b", {}, "Not reloaded. The last good version is still in use."), problemView(problem)]).hidden = !problem;
    for (const branch of branches) branch.setAgent(agent);
  }

  function follow() {
    following?.abort();
    following = new AbortController();
    server.follow(branches.map(({ name }) => name).filter(Boolean), {
      signal: following.signal,
      onLink(how) {
        const [headline, rest] = LINKS[how] ?? [];
        if (link.dataset.how !== how) fill(link, el("b", {}, headline), rest).hidden = !headline;
        link.dataset.how = how;
      },
      onNews(news) {
        if (news.agent) showAgent(agent = news.agent);
        for (const update of news.sessions ?? []) branches.find(({ name }) => name === update.name).take(update);
      },
    });
  }

  address.watch(Object.keys(SLOTS), () => {
    const isName = (name) => name?.trim() && name.length <= 200 && !/\p{C}/u.test(name);
    const names = [...new Set(Object.keys(SLOTS).map(address.get).filter(isName))];
    const before = branches;
    branches = (names.length ? names : [null]).map((name, i) => (before[i]?.name === name ? before[i] : branchView(name, Object.values(SLOTS)[i], {
      onNamed: open,
      onForked: (fork) => open(name, fork),
      onClose: () => open(branches[1 - i].name),
    })));
    for (const branch of before) if (!branches.includes(branch)) branch.destroy();
    branches.forEach(({ node }, i) => stage.children[i] === node || stage.insertBefore(node, stage.children[i] ?? null));
    stage.classList.toggle("two", branches.length > 1);
    if (agent) showAgent();
    follow();
  });
  branches[0].focus();

  // A browser allows a server only six connections, so tabs that are left behind give theirs up.
  document.addEventListener("visibilitychange", () => {
    clearTimeout(hiding);
    if (document.hidden) hiding = setTimeout(() => following.abort(), SECONDS_HIDDEN * 1000);
    else if (following.signal.aborted) follow();
  });
}

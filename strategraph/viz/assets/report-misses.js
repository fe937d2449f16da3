// Every check that fell short, to search and to filter.

const measureTitles = new Map(everyMeasure.map(({ key, title }) => [key, title]));
const keyOf = ({ measure, kind }) => (kind ? `${measure}/${kind}` : measure);

/** What was missed: a text, a metric's score, or a probe's question with both answers. */
function missText({ text, score, expected, answer }, mark, length = Infinity) {
  const part = (each) => mark(shorten(each, length));
  if (expected === null) return text ? el("code", {}, part(text)) : el("span", {}, `Scored ${formatPercent(score)}`);
  return el("span", { class: "probe" }, el("span", { class: "question" }, part(text)),
    el("small", {}, "Expected"), el("span", {}, part(expected)),
    el("small", {}, "Given"), answer === null ? el("i", { class: "muted" }, "could not tell")
      : el("span", {}, part(answer), " ", badge(score > 0 ? "partly right" : "wrong", "bad")));
}

/** Sets the variant that missed beside one that did not, if there is one. */
function openMiss({ row, turn, check, number }) {
  const missed = (other) => other.misses.some(([at, index]) =>
    at === turn && checks[index].measure === check.measure && checks[index].text === check.text);
  const shows = (other) => requestAt(other, turn)?.some(soughtFor(check).isIn);
  const current = address.oneOf("right", variantNames);
  const names = [current, ...[...ranked.filter(isPlain), ...ranked].map((each) => each.variant)];
  const others = names.filter((name) => name !== undefined && name !== row.variant).map((name) => rowOf(name, row.run));
  const right = others.find((other) => !missed(other) && shows(other)) ?? others.find((other) => !missed(other));
  openTurn({ run: row.run, turn, left: row.variant, right: (right ?? others[0] ?? row).variant, miss: number });
}

function openMisses(variant, measure) {
  address.set({ by: variant, on: measure, in: null, search: null });
  bringUp(document.getElementById("misses"));
}

function missesSection() {
  const measureRank = new Map(report.measures.map(({ key }, i) => [key, i]));
  const variantRank = new Map(ranked.map((row, i) => [row.variant, i]));
  const sorted = misses.toSorted((a, b) => measureRank.get(a.check.measure) - measureRank.get(b.check.measure) ||
    variantRank.get(a.row.variant) - variantRank.get(b.row.variant));
  const filters = [
    ["by", "Variant", variantChoices], ["in", "Run", runChoices], ["on", "Measure", [...measureTitles]],
  ].map(([name, label, pairs]) => ({
    name, chosen: () => address.oneOf(name, pairs.map(([value]) => value)),
    node: choice(label, [[undefined, "All"], ...pairs], (value) => address.set({ [name]: value })),
  }));
  // The first letter starts an entry in the history, and the others amend it.
  const search = el("input", { type: "search", placeholder: "Search the misses", "aria-label": "Search the misses",
    oninput: () => address.set({ search: search.value }, { replace: address.get("search") !== null }) });
  const count = el("span", { class: "hint", role: "status" });
  const list = el("div", { class: "miss-list" });

  const item = (miss, sought) => el("div", {}, el("button", {
    type: "button", class: "miss", "data-number": miss.number, onclick: () => openMiss(miss),
    "aria-current": miss.number === address.number("miss") && "true",
  }, missText(miss.check, sought.marked, 400), variantLabel(miss.row.variant),
  el("span", { class: "muted" }, measureTitles.get(keyOf(miss.check)) ?? miss.check.measure),
  el("span", { class: "muted run", title: miss.row.run }, miss.row.run),
  el("span", { class: "turn" }, `turn ${miss.turn}`)));

  address.watch(["search", ...filters.map(({ name }) => name)], () => {
    const [variant, run, measure] = filters.map(({ chosen }) => chosen());
    for (const { node, chosen } of filters) node.show(chosen());
    if (search.value !== (address.get("search") ?? "")) search.value = address.get("search") ?? "";
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (check) => {
      check.searched ??= [check.text, check.expected, check.answer].join("\n").toLowerCase();
      return words.every((word) => check.searched.includes(word));
    };
    const found = sorted.filter(({ row, check }) =>
      (variant === undefined ? !isControl(totalOf.get(row.variant)) : row.variant === variant) &&
      (run === undefined || row.run === run) &&
      (measure === undefined || measure === check.measure || measure === keyOf(check)) && matches(check));
    const sought = soughtWords(words.slice(0, 20));
    fill(count, `${formatNumber(found.length)} ${found.length === 1 ? "miss" : "misses"}`);
    fill(list, found.length ? pagedList(found, (miss) => item(miss, sought), 20)
      : el("p", { class: "note" }, misses.length ? "No miss matches." : "Nothing was missed.")).scrollTop = 0;
  });
  address.watch(["miss"], () => {
    for (const node of list.querySelectorAll(".miss")) {
      node.ariaCurrent = node.dataset.number === address.get("miss") ? "true" : null;
    }
  });

  return section("misses", "Misses",
    "What a request no longer showed, or could not answer. Choose one to open its turn. " +
      "A control's are listed when it is chosen as the variant.",
    el("div", { class: "controls" }, search, filters.map(({ node }) => node), count), list);
}

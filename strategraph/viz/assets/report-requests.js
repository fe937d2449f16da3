// Two variants' requests at one turn, side by side.

const SIDES = ["left", "right"];

const stretchTitle = (title, ...details) => el("h3", {}, title, el("span", { class: "muted" }, " · ", details));
const amountOf = (messages) => `${plural(messages.length, "message")}, ${charactersOf(messages)}`;
const sideBox = (row, side, ...children) =>
  el("div", { class: `side ${side}`, style: styleOf.get(row.variant) }, children);

function sameStretch({ left }, { sought }) {
  return el("div", { class: "stretch same" }, stretchTitle("In both", amountOf(left)),
    foldedList(left, (message) => messageItem(message, sought), sought, 0));
}

function apartStretch(stretch, here) {
  const latest = SIDES.map((side) => stretch[side].findLast(here.sought.isIn));
  const item = (message) =>
    messageItem(message, here.sought, { open: message.role === "note" || latest.includes(message) });
  return el("div", { class: "stretch apart pair" }, SIDES.map((side) => (stretch[side].length
    ? sideBox(here[side], side, stretchTitle(`Only in ${here[side].variant}`, amountOf(stretch[side])),
      foldedList(stretch[side], item, here.sought, 3))
    : el("div", { class: "gap" }))));
}

function rewrittenStretch({ left, right }, here) {
  const pairs = left.map((message, i) => [message, right[i]]);
  const differs = ([ours, theirs]) => ours.textIndex !== theirs.textIndex;
  function item(pair) {
    if (!differs(pair)) return messageItem(pair[0], here.sought);
    const nodes = pair.map((message, i) => messageItem(message, here.sought, { other: pair[1 - i] }));
    nodes.forEach((node, i) => node.addEventListener("toggle", () => { nodes[1 - i].open = node.open; }));
    return el("div", { class: "pair" }, SIDES.map((side, i) => sideBox(here[side], side, nodes[i])));
  }
  return el("div", { class: "stretch rewritten" },
    stretchTitle("Rewritten", `${pairs.filter(differs).length} of ${plural(pairs.length, "message")} in both, `,
      `${charactersOf(left)} against ${charactersOf(right)}`),
    foldedList(pairs, item, here.sought, 3));
}

/** Whether a request shows the marked text, and if not, when it last did. */
function sighting(row, request, { turn, sought, miss }) {
  const count = request.filter(sought.isIn).length;
  const what = miss.check.clues ? "words of the answer" : "the text";
  if (count) return el("p", { class: "sighting" }, el("mark", {}, `Shows ${what}`), ` in ${plural(count, "message")}`);
  if (miss.check.clues) return null; // It may have the answer in other words.
  let shows = [], last = null;
  row.requests.slice(0, turn).forEach(([shared, ...added], at) => {
    shows = [...shows.slice(0, shared), ...added.map((index) => sought.isIn(messageAt(index)))];
    if (shows.includes(true)) last = at;
  });
  return el("p", { class: "sighting" }, el("b", { class: "bad" }, "Does not show the text"), last !== null &&
    [" · ", el("button", { type: "button", class: "link", onclick: () => openTurn({ turn: last }) },
      `last shown at turn ${last}`)]);
}

function requestFigures(row, request, here) {
  if (!request) return el("p", { class: "bad" }, `The replay stopped before this turn. ${row.error ?? ""}`);
  const size = row.sizes[here.turn];
  const most = largest(SIDES.flatMap((side) => [here[side].window, here[side].sizes[here.turn] ?? 0]));
  const done = row.changes.filter((change) => change.turn <= here.turn);
  const change = done.at(-1)?.turn === here.turn && done.at(-1);
  const edge = `${(99.6 * row.window) / most}%`;
  return [
    el("p", {}, el("b", { class: "size" }, formatNumber(size)), ` of ${formatNumber(row.window)} tokens `,
      size > row.window && [badge("overflows", "bad"), " "],
      el("span", { class: "muted" }, `· ${plural(request.length, "message")}`)),
    svg("svg", { class: "gauge", "aria-hidden": "true" },
      svg("rect", { class: "before", width: "100%", y: 2, height: 6, rx: 2 }),
      svg("rect", { class: "after", width: `${(100 * size) / most}%`, y: 2, height: 6, rx: 2 }),
      svg("line", { x1: edge, x2: edge, y2: 10 })),
    el("p", { class: "muted" }, change
      ? [el("button", { type: "button", class: "link", onclick: () => openChange(row.variant) },
        `Just compressed from ${formatNumber(change.before)} tokens`),
      change.fell_back && [" ", badge("fell back", "bad")]]
      : done.length ? `${plural(done.length, "compression")} so far, the last at turn ${done.at(-1).turn}`
        : "No compression so far"),
    here.sought.isSet && sighting(row, request, here),
  ];
}

function missBanner({ miss, turn }) {
  const { row, check } = miss;
  const when = `turn ${miss.turn}`;
  return el("div", { class: "banner" },
    el("div", {},
      el("p", { class: "muted" }, `A miss by ${row.variant} at `, miss.turn === turn ? when
        : el("button", { type: "button", class: "link", onclick: () => openTurn({ turn: miss.turn }) }, when),
      ` · ${measureTitles.get(keyOf(check)) ?? check.measure}`),
      missText(check, check.clues ? soughtFor(check).marked : (text) => el("mark", {}, text), 2000)),
    el("button", { type: "button", onclick: () => openTurn({ miss: null }) }, "Clear"));
}

function replyBlock({ run, turn, sought }) {
  const index = [...ranked.filter(isPlain), ...ranked].map((row) => rowOf(row.variant, run).replies[turn])
    .find((each) => !isAbsent(each));
  return index !== undefined && el("div", { class: "stretch reply" }, el("h3", {}, "The recorded reply"),
    messageItem(messageAt(index), sought, { open: sought.isIn(messageAt(index)) }));
}

/** Buttons and a slider, with `show(here)`. They are made once, so that the keyboard keeps its place. */
function stepper() {
  const compressions = ({ left, right }) =>
    [...left.changes, ...right.changes].map(({ turn }) => turn).sort((a, b) => a - b);
  const steps = [
    ["« Compression", "Previous compression", (here) => compressions(here).findLast((turn) => turn < here.turn)],
    ["‹", "Previous turn", ({ turn }) => turn - 1],
    ["›", "Next turn", ({ turn }) => turn + 1],
    ["Compression »", "Next compression", (here) => compressions(here).find((turn) => turn > here.turn)],
  ];
  const leadsOn = (target, here) => target(here) >= 0 && target(here) < here.turns;
  const buttons = steps.map(([text, label, target]) => el("button", { type: "button", "aria-label": label, title: label,
    onclick: () => leadsOn(target, place()) && moveTo({ turn: target(place()) }) }, text));
  const slider = el("input", { type: "range", min: 0, "aria-label": "Turn",
    oninput: () => moveTo({ turn: slider.value }, { replace: true }) });
  const output = el("output");
  return Object.assign(el("div", { class: "stepper" }, output, slider, el("div", {}, buttons)), { show(here) {
    Object.assign(slider, { max: here.turns - 1, value: here.turn });
    fill(output, el("b", {}, `Turn ${here.turn}`), el("span", { class: "muted" }, ` of 0–${here.turns - 1}`));
    buttons.forEach((button, i) => { button.ariaDisabled = !leadsOn(steps[i][2], here); });
  } });
}

function requestsSection() {
  const [runs, steps, banner, body] = [runMenu(), stepper(), el("div"), el("div")];
  const heads = SIDES.map((side) => {
    const variantMenu = choice(side === "left" ? "Left" : "Right", variantChoices, (name) => moveTo({ [side]: name }));
    const figures = el("div", { class: "figures" });
    return { side, variantMenu, figures, node: el("div", { class: `head ${side}` }, variantMenu, figures) };
  });
  const draw = { same: sameStretch, apart: apartStretch, rewritten: rewrittenStretch };

  address.watch(PLACE, () => {
    const here = place();
    const requests = SIDES.map((side) => requestAt(here[side], here.turn));
    runs.show(here.run);
    steps.show(here);
    fill(banner, here.miss && missBanner(here));
    heads.forEach(({ side, variantMenu, figures, node }, i) => {
      variantMenu.show(here[side].variant);
      node.style.setProperty("--series", styleOf.get(here[side].variant)["--series"]);
      fill(figures, requestFigures(here[side], requests[i], here));
    });
    const stretches = aligned(...requests.map((request) => request ?? []));
    fill(body, pagedList(stretches, (stretch) => draw[stretch.kind](stretch, here), 60), replyBlock(here));
  });

  return section("requests", "Two requests, side by side",
    "What the model would have been sent at one turn. The figure after a message is its length in characters.",
    el("div", { class: "controls" }, runs, steps), banner,
    el("div", { class: "heads" }, heads.map(({ node }) => node)), body);
}

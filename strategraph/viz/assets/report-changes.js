// What each compression removed and wrote. Text reaches the page only when it is opened.

function messageList(title, indexes, otherSide, sought) {
  const handles = new Set(otherSide.map((index) => messageAt(index).handle));
  const item = (message) => messageItem(message, sought, {
    label: handles.has(message.handle) && badge("rewritten"), open: message.role === "note" && indexes.length === 1,
  });
  return el("div", {}, el("h3", {}, `${title} (${indexes.length})`),
    indexes.length ? foldedList(indexes.map(messageAt), item, sought, 4) : el("p", { class: "note" }, "Nothing."));
}

function stepLine({ compressor, tokens_in: before, tokens_out: after, error, error_type: _, ...rest }) {
  const details = Object.entries(rest).filter(([, value]) => value).map(([name, value]) =>
    ` · ${name.replaceAll("_", " ")}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  return el("li", {}, el("b", {}, compressor),
    !isAbsent(before) && ` took ${formatNumber(before)} tokens`,
    !isAbsent(after) && ` and left ${formatNumber(after)}`,
    error && el("span", { class: "bad" }, ` · ${error}`), details);
}

function changeItem(change, fullBar, { turn, sought }) {
  const holding = (indexes) => indexes.some((index) => sought.isIn(messageAt(index)));
  const bar = (side) => svg("rect", { class: side, width: `${(100 * change[side]) / fullBar}%`, height: 8, rx: 2 });
  return lazyDetails({ class: "change", open: change.turn === turn }, [
    el("b", {}, `Turn ${change.turn}`),
    svg("svg", { class: "shrink", "aria-hidden": "true" }, bar("before"), bar("after")),
    el("span", { class: "tokens" }, `${formatNumber(change.before)} → ${formatNumber(change.after)} tokens`),
    el("span", { class: "muted" },
      `removed ${plural(change.removed.length, "message")}, wrote ${change.written.length}`),
    change.fell_back && badge("fell back", "bad"),
    holding(change.removed) && !holding(change.written) && el("mark", { class: "badge" }, "removed the marked text"),
  ], () => [
    el("ol", { class: "steps" }, change.steps.map((index) => stepLine(report.steps[index]))),
    el("div", { class: "columns" },
      messageList("Removed", change.removed, change.written, sought),
      messageList("Written", change.written, change.removed, sought)),
  ]);
}

function changesSection() {
  const body = el("div");
  const runs = runMenu();
  const variantMenu = choice("Variant", variantChoices, (changes) => address.set({ changes }));

  address.watch([...PLACE, "changes"], () => {
    const here = place();
    const row = rowOf(address.oneOf("changes", variantNames) ?? here.left.variant, here.run);
    runs.show(here.run);
    variantMenu.show(row.variant);
    const fullBar = largest(row.changes.map((change) => change.before), row.window);
    const reach = Math.max(20, row.changes.findIndex((change) => change.turn === here.turn) + 1);
    build(body, { style: styleOf.get(row.variant) }, [row.changes.length
      ? pagedList(row.changes, (change) => changeItem(change, fullBar, here), reach)
      : el("p", { class: "note" }, "This variant made no compression on this run.")]);
  });

  return section("changes", "What each compression removed and wrote",
    "Open a compression for its messages, and a message for its text.",
    el("div", { class: "controls" }, runs, variantMenu), body);
}

function openChange(variant) {
  address.set({ changes: variant });
  // Its body is made a moment later, and until then the page may be too short to scroll to it.
  requestAnimationFrame(() => bringUp(document.querySelector(".change[open] > summary")));
}

// What each compression removed and wrote. Text reaches the page only when it is opened.

function messageList(report, title, indexes, otherSide, open) {
  const handles = new Set(otherSide.map((index) => report.messages[index][0]));
  const item = (index) => {
    const [handle, role, textIndex] = report.messages[index];
    const text = report.texts[textIndex].map((line) => report.lines[line]).join("\n");
    return lazyDetails({ class: "message", open }, [
      el("code", {}, handle), el("b", {}, role), handles.has(handle) && badge("rewritten"),
      el("span", { class: "preview" }, cut(text, 160) || "(empty)"),
      el("span", { class: "muted" }, `${formatCompact(text.length)} chars`),
    ], () => textBlock(text));
  };
  return el("div", {}, el("h3", {}, `${title} (${indexes.length})`),
    indexes.length ? pagedList(indexes, item, 12) : el("p", { class: "note" }, "Nothing."));
}

function stepLine({ compressor, tokens_in: before, tokens_out: after, error, error_type: _, ...rest }) {
  const details = Object.entries(rest).filter(([, value]) => value).map(([name, value]) =>
    ` · ${name.replaceAll("_", " ")}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  return el("li", {}, el("b", {}, compressor),
    !isAbsent(before) && ` took ${formatNumber(before)} tokens`,
    !isAbsent(after) && ` and left ${formatNumber(after)}`,
    error && el("span", { class: "bad" }, ` · ${error}`), details);
}

function changeItem(report, change, fullBar) {
  const bar = (side) => svg("rect", { class: side, width: `${(100 * change[side]) / fullBar}%`, height: 8, rx: 2 });
  return lazyDetails({ class: "change" }, [
    el("b", {}, `Turn ${change.turn}`),
    svg("svg", { class: "shrink", "aria-hidden": "true" }, bar("before"), bar("after")),
    el("span", { class: "tokens" }, `${formatNumber(change.before)} → ${formatNumber(change.after)} tokens`),
    el("span", { class: "muted" },
      `removed ${plural(change.removed.length, "message")}, wrote ${change.written.length}`),
    change.fell_back && badge("fell back", "bad"),
  ], () => [
    el("ol", { class: "steps" }, change.steps.map((index) => stepLine(report.steps[index]))),
    el("div", { class: "columns" },
      messageList(report, "Removed", change.removed, change.written, false),
      messageList(report, "Written", change.written, change.removed, change.written.length === 1)),
  ]);
}

/** Returns the section, with `show(run)` and `open(variant, index)`. */
function changesSection(report, runMenu) {
  const variants = report.results.map((row) => row.variant);
  const compresses = (name) => report.runs.some((row) => row.variant === name && row.changes.length);
  let variant = report.ranked.find(compresses) ?? variants[0];
  let run;
  const body = el("div");
  const variantMenu = menu("Variant", variants, variants.indexOf(variant), (index) => draw(variants[index]));

  function draw(chosen) {
    variant = chosen;
    variantMenu.control.selectedIndex = variants.indexOf(variant);
    const changes = report.runs.find((row) => row.run === run && row.variant === variant)?.changes ?? [];
    const fullBar = largest(changes.map((change) => change.before), report.window);
    build(body, { style: report.styles.get(variant) ?? {} }, [changes.length
      ? pagedList(changes, (change) => changeItem(report, change, fullBar), 20)
      : el("p", { class: "note" }, "This variant made no compression on this run.")]);
  }

  const node = section("changes", "What each compression removed and wrote",
    "Open a compression for its messages, and a message for its text.",
    el("div", { class: "controls" }, runMenu, variantMenu), body);
  return Object.assign(node, {
    show(chosen) {
      run = chosen;
      draw(variant);
    },
    open(chosen, index) {
      draw(chosen);
      const item = body.firstChild.reveal(index);
      item.open = true;
      item.firstChild.focus({ preventScroll: true });
      item.scrollIntoView({ block: "center" });
    },
  });
}

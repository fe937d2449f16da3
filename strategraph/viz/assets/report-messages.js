// Messages, alone and in lists. A message's text reaches the page only when it is opened.

const LONGEST_TEXT = 20000;
const FOUND_SHOWN = 4;

const charactersOf = (messages) => `${formatCompact(messages.reduce((sum, { text }) => sum + text.length, 0))} chars`;
/** The nearest place at or before this one that does not split a surrogate pair. */
const whole = (text, at) => (text.codePointAt(at - 1) > 0xffff ? at - 1 : clamp(at, 0, text.length));

/** Where a text differs from another: between the start and the end that they share. */
function differingPart(text, other) {
  const most = Math.min(text.length, other.length);
  let start = 0, end = 0;
  while (start < most && text[start] === other[start]) start++;
  while (end < most - start && text.at(-1 - end) === other.at(-1 - end)) end++;
  return [whole(text, start), whole(text, text.length - end)];
}

/** A text, scrolled to what is marked in it. Laying out megabytes would stall the page, so the rest is on demand. */
function messageText(message, sought, other) {
  const { text } = message;
  const [from, to] = other ? differingPart(text, other.text) : [0, 0];
  const isPartial = to - from < text.length;
  const block = el("pre", { tabindex: 0 });
  function show(start, end) {
    const [a, b] = [from, to].map((at) => clamp(at, start, end));
    fill(block, start > 0 && "…", sought.marked(text, start, a),
      b > a && el("span", { class: isPartial && "differs" }, sought.marked(text, a, b)), sought.marked(text, b, end));
    requestAnimationFrame(() => {
      const first = block.querySelector("mark") ?? block.querySelector(".differs");
      if (first) block.scrollTop = first.offsetTop - 60;
    });
  }
  const start = sought.firstIn(message) > LONGEST_TEXT - 1000 ? whole(text, sought.firstIn(message) - 1000) : 0;
  show(start, whole(text, start + LONGEST_TEXT));
  const more = (start > 0 || text.length > LONGEST_TEXT) && el("button", { type: "button", class: "more", onclick() {
    show(0, text.length);
    block.focus();
    more.remove();
  } }, `Show all ${formatNumber(text.length)} characters`);
  return [block, more];
}

/** `other` is the same message as another variant has it, and `label` goes after the role. */
function messageItem(message, sought, { open = false, other, label } = {}) {
  const { handle, role, text } = message;
  const found = sought.firstIn(message);
  const from = found >= 0 ? found : other ? differingPart(text, other.text)[0] : 0;
  const start = from > 40 ? whole(text, from - 24) : 0;
  return lazyDetails({ class: found >= 0 ? "message found" : "message", open }, [
    el("code", {}, handle), el("b", {}, role), label,
    el("span", { class: "preview" }, start > 0 && "…",
      text ? sought.marked(text, start, whole(text, start + 240)) : "(empty)"),
    el("span", { class: "muted" }, formatCompact(text.length)),
  ], () => messageText(message, sought, other));
}

/**
 * Shows `ends` items at each end, the notes, and the last few that hold the marked text. The rest are folded.
 * An item is a message, or a pair of them.
 */
function foldedList(items, makeItem, sought, ends) {
  const holds = (item) => [item].flat().some(sought.isIn);
  const found = items.filter(holds).slice(-FOUND_SHOWN);
  const reach = found.length ? 0 : ends;
  const isShown = (item, i) =>
    i < reach || i >= items.length - reach || found.includes(item) || (ends > 0 && item.role === "note");
  const stretches = [];
  items.forEach((item, i) => {
    if (stretches.at(-1)?.shown === isShown(item, i)) stretches.at(-1).items.push(item);
    else stretches.push({ shown: isShown(item, i), items: [item] });
  });

  function fold(hidden) {
    const holding = hidden.filter(holds).length;
    const button = el("button", { type: "button", class: "fold", onclick() {
      const nodes = hidden.map((item) => makeItem(item));
      button.replaceWith(...nodes);
      nodes[0].querySelector("summary").focus();
    } }, `Show ${plural(hidden.length, hidden.length < items.length ? "more message" : "message")}`,
    holding > 0 && [", ", el("mark", {}, `${holding} with the marked text`)]);
    return button;
  }
  return el("div", {}, stretches.map(({ shown, items: each }) =>
    (shown || (each.length === 1 && ends > 0) ? each.map((item) => makeItem(item)) : fold(each))));
}

// Builds elements. Strings only ever become text nodes, so data cannot become markup.

const HIDDEN_CHARACTERS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

/** Spells out the characters that would be invisible, or would reorder their neighbours. */
function visible(text) {
  return String(text).replaceAll("\r\n", "\n").replace(HIDDEN_CHARACTERS, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

const isAbsent = (value) => value === null || value === undefined || value === false;

/** Replaces a node's children. They may be nodes, text or nested arrays; null and false are left out. */
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (!isAbsent(child)) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    // The page's policy forbids style attributes, but not the style object.
    else if (name === "style") for (const entry of Object.entries(value)) node.style.setProperty(...entry);
    else node.setAttribute(name, value === true ? "" : visible(value));
  }
  return fill(node, children);
}

const el = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const badge = (text, kind = "") => el("span", { class: `badge ${kind}` }, text);

const section = (id, heading, lead, ...children) =>
  el("section", { id, class: "card", "aria-labelledby": `${id}-heading` },
    el("h2", { id: `${id}-heading` }, heading), lead && el("p", { class: "lead" }, lead), children);

/** A disclosure whose body is made when it is first opened. */
function lazyDetails(attributes, summary, makeBody) {
  const details = el("details", attributes, el("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(el("div", { class: "body" }, makeBody())), { once: true });
  return details;
}

/** A list that makes its items a page at a time. `reveal(index)` on it returns that item's node. */
function pagedList(items, makeItem, firstPage = 50) {
  const list = el("div");
  const more = el("button", { type: "button", class: "more", onclick: () => {
    const first = list.children.length;
    showUpTo(first + 100);
    list.children[first].querySelector("summary, button")?.focus();
  } });
  function showUpTo(count) {
    for (let i = list.children.length; i < Math.min(count, items.length); i++) list.append(makeItem(items[i], i));
    const left = items.length - list.children.length;
    more.hidden = left === 0;
    fill(more, `Show more (${formatNumber(left)} left)`);
  }
  showUpTo(firstPage);
  const reveal = (index) => (showUpTo(index + 1), list.children[index]);
  return Object.assign(el("div", {}, list, more), { reveal });
}

/** Preformatted text. Laying out megabytes would stall the page, so the rest of a long text is on demand. */
function textBlock(text, limit = 20000) {
  const start = cut(text, limit);
  const block = el("pre", { tabindex: 0 }, start);
  const more = start.length < text.length && el("button", { type: "button", class: "more", onclick: () => {
    fill(block, text).focus();
    more.remove();
  } }, `Show all ${formatNumber(text.length)} characters`);
  return el("div", {}, block, more);
}

/** A labelled menu of names, which reports the chosen index. */
function menu(label, names, chosen, onChoose) {
  const select = el("select", { "aria-label": label, onchange: () => onChoose(select.selectedIndex) },
    names.map((name, i) => el("option", { selected: i === chosen }, name)));
  return el("label", { class: "field" }, el("span", {}, label), select);
}

/** Calls `draw(width)` once the node is laid out, and whenever its width changes. */
function onWidth(node, draw) {
  let drawn = 0;
  new ResizeObserver(() => requestAnimationFrame(() => {
    if (node.clientWidth && node.clientWidth !== drawn) draw(drawn = node.clientWidth);
  })).observe(node);
}

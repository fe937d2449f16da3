// Texts, values and messages. What a model or a tool wrote is only ever text.
// `page` is {trace, pattern, live, goTo(item or step)}. What matches the pattern is made unfolded.

// Not SVG, which is markup, and no address, which would tell a server that the page was opened.
const RASTER_IMAGE = /^data:image\/(png|jpeg|gif|webp|avif|bmp);base64,[A-Za-z0-9+/]*={0,2}$/;
const USUAL_ORIGIN = { system: "prompt", user: "user", assistant: "model", tool: "tool" };

const facts = (...parts) => el("p", { class: "facts" }, parts.filter(Boolean).flatMap((part, i) => [i > 0 && " · ", part]));
const note = (...children) => el("p", { class: "note" }, children);
const label = (...children) => el("p", { class: "label" }, children);
const link = (text, onclick) => el("button", { type: "button", class: "link", onclick }, text);
const matches = (page, ...texts) => texts.flat(Infinity).some((text) => page.pattern?.test(text ?? ""));

const fold = (attributes, summary, makeBody, open = false) => (open
  ? el("details", { ...attributes, open }, el("summary", {}, summary), el("div", { class: "body" }, makeBody()))
  : lazyDetails(attributes, summary, makeBody));

/** Text with buttons to copy it and, past about `lines` lines, to see the rest. `render` may put links in it. */
function textBox(page, text, { lines = 12, prose = false, render = (shown) => shown } = {}) {
  const start = cut(text.split("\n", lines).join("\n"), lines * 90);
  const isLong = text.length - start.length > 160;
  const body = el("pre");
  const toggle = isLong && el("button", { type: "button", class: "expand", onclick() {
    show(toggle.ariaExpanded === "false");
    toggle.scrollIntoView({ block: "nearest" });
  } });
  function show(whole) {
    fill(body, render(whole ? text : start));
    if (toggle) fill(toggle, whole ? "Show less" : `Show all ${formatNumber(text.length)} characters`).ariaExpanded = String(whole);
  }
  const copy = el("button", { type: "button", class: "copy", async onclick() {
    try {
      await navigator.clipboard.writeText(text);
      fill(copy, "Copied");
    } catch { // A notebook's frame may be refused the clipboard.
      show(true);
      getSelection().selectAllChildren(body);
      fill(copy, document.execCommand("copy") ? "Copied" : "Selected");
    }
    setTimeout(() => fill(copy, "Copy"), 1500);
  } }, "Copy");
  show(!isLong || matches(page, text));
  return el("div", { class: prose ? "text prose" : "text" }, copy, body, toggle);
}

/** JSON as an outline, in which a text has no quotes or escapes unless it would pass for something else. */
function outline(value, indent = "") {
  if (typeof value === "string") {
    return /^(-?[\d.]+|true|false|null|\[]|{}|\s*)$/.test(value) ? JSON.stringify(value) : value.replaceAll("\n", `\n${indent}`);
  }
  if (!value || typeof value !== "object" || !Object.keys(value).length) return JSON.stringify(value);
  const inner = `${indent}  `;
  return Object.entries(value).map(([key, each]) => {
    if (Array.isArray(value)) return `- ${outline(each, inner)}`;
    const isNested = each && typeof each === "object" && Object.keys(each).length;
    return `${key}:${isNested ? `\n${inner}` : " "}${outline(each, inner)}`;
  }).join(`\n${indent}`);
}

const valueBox = (page, value) => textBox(page, outline(value));
const jsonDetails = (page, title, makeValue) =>
  fold({ class: "json" }, title, () => textBox(page, asJson(makeValue()), { lines: 40 }));

const attachment = (url) => {
  if (url.startsWith("document:")) return note("A document: ", el("code", {}, url.slice("document:".length)));
  return RASTER_IMAGE.test(url) ? el("img", { src: url, alt: "A picture in this message" })
    : note("A picture that is not shown: ", el("code", {}, shorten(url, 200)));
};

function argumentBoxes(page, call) {
  const given = argumentsOf(call);
  const isShort = ([name, text]) => name && text.length < 60 && !text.includes("\n") && (given.length > 1 || !text.includes(" "));
  const short = given.filter(isShort).map(([name, text]) => `${name}: ${text}`).join("\n");
  const onlyAsWritten = matches(page, call.arguments) && !matches(page, given);
  return el("div", { class: "arguments" }, short && textBox(page, short),
    given.filter((each) => !isShort(each)).map(([name, text]) => [given.length > 1 && label(name), textBox(page, text)]),
    onlyAsWritten && [label("As the model wrote it"), textBox(page, call.arguments)]);
}

/** A note's handles lead to the messages that they name. */
function noteBox(page, history, text) {
  const linked = (part, i) => {
    const item = i % 2 && history.entered.get(Number(part.slice(1)));
    return item ? link(part, () => page.goTo(item)) : part;
  };
  // A match that a link cut in two could not be marked.
  return textBox(page, text, { lines: 14, render: (shown) => (matches(page, text) ? shown : shown.split(/\b(m\d+)\b/).map(linked)) });
}

function messageBody(page, message, { calls = true, prose = false } = {}) {
  const isEmpty = !(message.content || message.tool_calls || message.images);
  return [
    isEmpty ? note("Empty.") : message.content && el("div", { class: "content" }, textBox(page, message.content, { prose })),
    calls && message.tool_calls?.map((call) => [label("Calls ", el("b", {}, call.name)), argumentBoxes(page, call)]),
    message.images?.map(attachment),
    message.provider_fields && jsonDetails(page, `Fields kept for ${message.provider}`, () => message.provider_fields),
  ].filter(Boolean);
}

/** `mark` goes in its one line, and `more()` above its text. `scale` turns our estimate into the provider's count. */
function messageRow(page, index, { open = false, mark = null, more = () => null, scale = 1 } = {}) {
  const message = page.trace.message(index);
  const text = messageText(message);
  return fold({ class: `message part-${partOf(message)}` }, [
    el("code", { class: "handle" }, handleOf(message)), el("b", {}, isNote(message) ? "note" : message.role),
    !isNote(message) && message.origin !== USUAL_ORIGIN[message.role] && badge(message.origin),
    message.is_error && badge("error", "bad"), el("span", { class: "preview" }, cut(text, 200)), mark,
    el("span", { class: "size", title: "Tokens, estimated" }, formatCompact(Math.round(message.tokens * scale))),
  ], () => [more(), messageBody(page, message)], open || matches(page, text, message.tool_calls?.map((call) => call.arguments)));
}

function messageRows(page, indexes, optionsOf = () => ({})) {
  const firstMatch = page.pattern ? indexes.findIndex((index) => matches(page, messageText(page.trace.message(index)))) : 0;
  return pagedList(indexes, (index) => messageRow(page, index, optionsOf(index)), Math.max(30, firstMatch + 1));
}

// Messages, alone and as a history. What a model or a tool wrote is only ever text.

// Not SVG, which is markup, and no address, which would tell a server that the page was opened.
const RASTER_IMAGE = /^data:image\/(png|jpeg|gif|webp|avif|bmp);base64,[A-Za-z0-9+/]*={0,2}$/;
const USUAL_ORIGIN = { system: "prompt", user: "user", assistant: "model", tool: "tool" };

const picture = (url) => (RASTER_IMAGE.test(url)
  ? el("img", { src: url, alt: "A picture in this message" })
  : el("p", { class: "note" }, "A picture that is not shown: ", el("code", {}, shorten(url, 200))));

const attachment = (url) => (url.startsWith("document:")
  ? el("p", { class: "note" }, "A document: ", el("code", {}, url.slice("document:".length)))
  : picture(url));

const jsonDetails = (title, makeValue) => lazyDetails({ class: "json" }, title, () => textBlock(asJson(makeValue())));

const messageBody = (message) => [
  (message.content || !(message.tool_calls || message.images)) &&
    el("div", { class: "content" }, message.content ? textBlock(message.content) : el("p", { class: "note" }, "Empty.")),
  message.tool_calls?.map((call) => el("div", { class: "tool-call" },
    el("p", { class: "label" }, "Calls ", el("b", {}, call.name), " ", el("code", {}, call.id)),
    textBlock(call.arguments))),
  message.images?.map(attachment),
  message.provider_fields && jsonDetails(`Fields kept for ${message.provider}`, () => message.provider_fields),
].filter(Boolean);

function messageRow(index, { open = false, mark = null } = {}) {
  const message = messageAt(index);
  const text = messageText(message);
  const summary = [
    el("code", { class: "muted" }, `m${message.id}`), el("b", { class: `role-${message.role}` }, message.role),
    message.origin !== USUAL_ORIGIN[message.role] && badge(message.origin), message.is_error && badge("error", "bad"),
    mark, el("span", { class: "preview" }, cut(text, 160)),
    el("span", { class: "muted size" }, `${formatCompact(text.length)} chars`),
  ];
  if (!open) return lazyDetails({ class: "message" }, summary, () => messageBody(message));
  return el("details", { class: "message", open }, el("summary", {}, summary),
    el("div", { class: "body" }, messageBody(message)));
}

const messageRows = (indexes, markOf = () => null) =>
  pagedList(indexes, (index) => messageRow(index, { mark: markOf(index) }), 30);

/** A request in order. The start that it shares with the request before is folded. */
function requestRows(view, previous) {
  let shared = 0;
  while (shared < view.length && view[shared] === previous[shared]) shared++;
  if (shared < 4) shared = 0;
  const earlier = new Set(previous);
  return [
    shared > 0 && lazyDetails({ class: "shared" },
      `The first ${formatNumber(shared)} messages, as in the turn before`, () => messageRows(view.slice(0, shared))),
    messageRows(view.slice(shared), (index) => previous.length > 0 && !earlier.has(index) && badge("new", "accent")),
  ];
}

/** One side of a compression, marked against the other. `lone` makes the mark of a message that the other lacks. */
function comparedRows(view, other, lone) {
  const same = new Set(other);
  const ids = new Set(other.map((index) => trace.messages[index].id));
  return messageRows(view, (index) =>
    !same.has(index) && (ids.has(trace.messages[index].id) ? badge("rewritten", "accent") : lone()));
}

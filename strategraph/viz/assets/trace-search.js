// Finding text in the rows, and marking it on the page.

const MOST_MARKS = 2000;

const patternFor = (query) => (query ? new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i") : null);

/** Every text that an item brought. A request is left out, or one message would match at every later turn. */
function textsOfItem(trace, item) {
  const ofMessage = (index) => {
    if (isAbsent(index)) return [];
    const { content, tool_calls: calls = [] } = trace.message(index);
    return [content, calls.map(ofCall)];
  };
  const ofCall = (call) => [callText(call), call.arguments ?? []];
  return [{
    message: () => ofMessage(item.message),
    history: () => trace.views[item.view].slice(1).filter(Number.isInteger).map(ofMessage),
    tool: () => [ofCall(item), ofMessage(item.result?.message), item.note ?? []],
    call: () => [item.model, item.values?.input.map((message) => asText(message.content)) ?? [], item.values?.output ?? []],
    compression: () => [trace.changesOf(item).written.map(ofMessage), item.steps.map((each) => each.compressor), item.problems.map(asText)],
    event: () => [eventTitle(item), item.name, leavesOf(item.data)],
  }[item.type]()].flat(Infinity);
}

/** The keys and values of some JSON, each as plain text. */
const leavesOf = (value) => (value && typeof value === "object"
  ? Object.entries(value).flatMap(([key, inner]) => [...(Array.isArray(value) ? [] : [key]), ...leavesOf(inner)]) : [String(value)]);

/** As [label, value]. */
const recordedIn = (trace, { values }) => (values ? [["Input", values.input], ["Output", values.output],
  ...Object.entries(values.state).map(([name, index]) => [`State: ${name}`, index])]
  .filter(([, index]) => index !== undefined).map(([label, index]) => [label, trace.values[index]]) : []);

const outputOf = (trace, step) => ("output_message" in step ? trace.message(step.output_message).content
  : "output" in step ? asText(trace.values[step.output]) : null);

const textsOfStep = (trace, step) => [step.error ? `${step.error.type}: ${step.error.message}` : [], outputOf(trace, step) ?? [],
  stepName(step), step.agent ?? [], step.status ?? [], recordedIn(trace, step).map(([, value]) => leavesOf(value))].flat(Infinity);

/** The text around the row's first match, or null. */
function matchIn(trace, row, pattern) {
  // The built-in steps around a turn only pass on what its items hold.
  const steps = row.steps.filter((step) => (row.kind === "step" && step === row.step) || trace.kindOf(step) === "custom");
  for (const each of [...row.items, ...steps]) {
    const text = (each.texts ??= (each.type ? textsOfItem : textsOfStep)(trace, each)).find((one) => pattern.test(one));
    if (text === undefined) continue;
    const from = Math.max(text.search(pattern) - 14, 0);
    return `${from ? "…" : ""}${text.slice(from, from + 120).toWellFormed()}`;
  }
  return null;
}

/** Returns `mark(pattern)`, which marks the matches in `root`, and gives their ranges. */
function marker(root) {
  let ranges = [];
  return (pattern) => {
    // The page has one registry, which another trace may be using.
    const found = CSS.highlights.get("found") ?? CSS.highlights.set("found", new Highlight()).get("found");
    for (const range of ranges) found.delete(range);
    ranges = [];
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let node; pattern && (node = texts.nextNode());) {
      for (const { index, 0: text } of node.data.matchAll(new RegExp(pattern, "gi"))) {
        if (ranges.length >= MOST_MARKS) return ranges;
        const range = new Range();
        range.setStart(node, index);
        range.setEnd(node, index + text.length);
        ranges.push(range);
        found.add(range);
      }
    }
    return ranges;
  };
}

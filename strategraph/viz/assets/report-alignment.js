// Lines up two requests.

/**
 * Stretches of {kind, left, right}, in the order of the left request. The kinds are "same", "rewritten" and "apart".
 * In the first two, the sides are in step. In "apart", each has the messages that the other lacks.
 */
function aligned(left, right) {
  const inLeft = new Set(left.map(({ source }) => source));
  const partners = new Map();
  let waiting = [];
  for (const message of right) {
    if (!inLeft.has(message.source)) waiting.push(message);
    else {
      partners.set(message.source, { message, before: waiting });
      waiting = [];
    }
  }

  const stretches = [];
  function add(kind, ours, theirs) {
    if (!ours.length && !theirs.length) return;
    if (stretches.at(-1)?.kind !== kind) stretches.push({ kind, left: [], right: [] });
    stretches.at(-1).left.push(...ours);
    stretches.at(-1).right.push(...theirs);
  }
  for (const message of left) {
    const partner = partners.get(message.source);
    if (!partner) {
      add("apart", [message], []);
      continue;
    }
    add("apart", [], partner.before);
    const kind = partner.message.textIndex === message.textIndex ? "same" : "rewritten";
    // Trimming changes every other message, which should read as one stretch and not as a hundred.
    const [earlier, last] = [stretches.at(-2), stretches.at(-1)];
    if (kind === "rewritten" && earlier?.kind === kind && last.kind === "same" && last.left.length < 8) {
      stretches.pop();
      add(kind, last.left, last.right);
    }
    add(kind, [message], [partner.message]);
  }
  add("apart", [], waiting);
  return stretches;
}

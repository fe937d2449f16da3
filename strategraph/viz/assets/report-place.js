// Where the reader is: a run, a turn, two variants and perhaps a miss. The lower sections all follow it.

const PLACE = ["run", "turn", "left", "right", "miss"];

/** What the address says, with the most telling choice for whatever it leaves out. */
function place() {
  const run = address.oneOf("run", runNames) ??
    report.runs.reduce((a, b) => (b.peak_tokens > a.peak_tokens ? b : a)).run;
  const left = rowOf(address.oneOf("left", variantNames) ?? ranked[0].variant, run);
  const rival = ranked.find((row) => row.variant !== left.variant && row.window === left.window) ?? left;
  const right = rowOf(address.oneOf("right", variantNames) ?? rival.variant, run);
  const turns = largest(variantNames.map((name) => rowOf(name, run).requests.length), 1);
  const turn = Math.min(address.number("turn") ?? left.changes[0]?.turn ?? turns, turns - 1);
  const named = misses[address.number("miss")];
  const miss = named?.row.run === run ? named : null;
  return { run, left, right, turn, turns, miss, sought: soughtFor(miss?.check) };
}

/** Writes the whole place, since what was left to a default would otherwise move with the change. */
function moveTo(changes, options) {
  const { run, left, right, turn } = place();
  address.set({ run, left: left.variant, right: right.variant, turn, ...changes }, options);
}

/** Scrolls to a node and takes the keyboard along. */
function bringUp(node) {
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus({ preventScroll: true });
  node.scrollIntoView();
}

function openTurn(changes) {
  moveTo(changes);
  bringUp(document.getElementById("requests"));
}

/** A menu of [value, text] pairs, with `show(value)`. */
function choice(label, pairs, onChoose) {
  const node = menu(label, pairs.map(([, text]) => text), 0, (index) => onChoose(pairs[index][0]));
  return Object.assign(node, { show(value) {
    node.control.selectedIndex = Math.max(0, pairs.findIndex(([each]) => each === value));
  } });
}

const variantChoices = report.results.map((row) => [row.variant, isControl(row) ? `(${row.variant})` : row.variant]);
const runChoices = runNames.map((run) => [run, run]);
const runMenu = () => choice("Run", runChoices, (run) => moveTo({ run, turn: null, miss: null }));

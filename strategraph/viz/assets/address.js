// A page's state, kept in the hash of its address so that reloading, links and Back all work.

const address = (() => {
  const read = () => new URLSearchParams(location.hash.slice(1));
  const watchers = new Set();
  let values = read();

  addEventListener("hashchange", () => {
    values = read();
    for (const check of watchers) check();
  });

  return {
    get: (name) => values.get(name),

    /** The choice that the address names. A hash may be stale or mistyped, so anything else is undefined. */
    oneOf: (name, choices) => choices.find((each) => each.toWellFormed() === values.get(name)),

    /** Likewise, a whole number from 0. */
    number: (name) => (/^\d{1,9}$/.test(values.get(name)) ? Number(values.get(name)) : undefined),

    /** Null or "" removes a name. `replace` is for typing and dragging, which should not fill the history. */
    set(changes, { replace = false } = {}) {
      const before = String(values);
      for (const [name, value] of Object.entries(changes)) {
        if (isAbsent(value) || value === "") values.delete(name);
        else values.set(name, value);
      }
      if (String(values) === before) return;
      try {
        history[replace ? "replaceState" : "pushState"](null, "", `#${values}`);
      } catch {
        // A sandboxed frame refuses this, and Safari does if it comes too often. The page works all the same.
      }
      for (const check of watchers) check();
    },

    /** Calls `draw` now, and whenever one of these names gets another value. Returns a function that stops this. */
    watch(names, draw) {
      let drawn;
      function check() {
        const now = JSON.stringify(names.map((name) => values.get(name)));
        if (now === drawn) return;
        drawn = now;
        draw();
      }
      watchers.add(check);
      check();
      return () => watchers.delete(check);
    },
  };
})();

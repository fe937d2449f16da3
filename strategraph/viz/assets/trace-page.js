// A saved trace: the one update for all events, in a trace that has the page to itself.

mountTrace(document.querySelector("main"), { address, keys: document }).update(pageData());

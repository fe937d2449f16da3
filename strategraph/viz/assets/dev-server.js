// Talking to `strategraph dev`. The token is kept for this port alone, which a cookie could not be.

/** A storage that a browser may refuse. Then it lasts as long as the page. */
function kept(storage) {
  const spare = new Map();
  const either = (use, otherwise) => (...given) => {
    try {
      return use(...given);
    } catch {
      return otherwise(...given);
    }
  };
  return {
    get: either((name) => window[storage].getItem(name), (name) => spare.get(name)),
    set: either((name, value) => window[storage].setItem(name, value), (name, value) => spare.set(name, value)),
  };
}
const [forTheBrowser, forTheTab] = [kept("localStorage"), kept("sessionStorage")];

const server = (() => {
  const post = (path, body, { token = forTheBrowser.get("token"), signal } = {}) => fetch(path, { method: "POST", signal,
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify(body, (_, value) => (typeof value === "string" ? value.toWellFormed() : value)) });

  /** Takes the token out of the address at once. One that does not work must not replace one that does. */
  async function signIn() {
    let [token, ticket] = [address.get("token"), address.get("ticket")];
    if (!token && !ticket) return;
    address.set({ token: null, ticket: null }, { replace: true });
    try {
      token ??= (await (await post("/token", { ticket })).json()).token;
      if (token && (await post("/api/news", { sessions: [] }, { token, signal: AbortSignal.timeout(5000) })
        .then((response) => (response.body.cancel(), response.ok)))) forTheBrowser.set("token", token);
    } catch {
      // `follow` will say what is wrong.
    }
  }
  let signedIn = signIn();
  addEventListener("hashchange", () => (signedIn = signIn()));

  async function* linesOf(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done;) {
      const lines = read.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      yield* lines;
    }
  }

  return {
    /** Gives the answer, or throws an error whose message is for the user. */
    async ask(action, body) {
      const response = await post(`/api/${action}`, body).catch(() => {
        throw new Error("The server does not answer. Start strategraph dev again.");
      });
      const answer = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
      if (!response.ok) throw new Error(answer.detail);
      return answer;
    },

    /** Follows these sessions until `signal`. `onLink` hears "open", "down" or "refused". */
    async follow(sessions, { signal, onNews, onLink }) {
      let refused;
      while (!signal.aborted) {
        await signedIn;
        // Another tab may bring a new token, and until then there is no use in asking.
        const token = forTheBrowser.get("token") ?? "";
        const response = token === refused ? null : await post("/api/news", { sessions }, { signal }).catch(() => null);
        if (response?.ok) {
          onLink("open");
          try {
            for await (const line of linesOf(response)) if (!signal.aborted) onNews(JSON.parse(line));
          } catch (error) {
            if (!signal.aborted && !/network|fetch|load failed|input stream/i.test(error.message)) reportError(error);
          }
        }
        if (response?.status === 401) refused = token;
        if (!signal.aborted) onLink(token === refused ? "refused" : "down");
        await new Promise((done) => setTimeout(done, token === refused ? 250 : 1000));
      }
    },
  };
})();

const action = (text, onclick, attributes = {}) => el("button", { type: "button", ...attributes, onclick }, text);

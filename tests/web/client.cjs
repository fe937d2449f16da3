// Drives the app with AG-UI's own client, which checks each event and keeps the conversation as a page would.
const assert = require("node:assert/strict");
const { HttpAgent, buildResumeArray } = require(process.env.AG_UI_CLIENT);

const url = process.argv[2];
const open = (threadId, user = "ada") => new HttpAgent({ url: `${url}/chat/`, threadId, headers: { "x-user": user } });
const shown = (agent) => agent.messages.map((m) => `${m.role}: ${m.content || m.toolCalls?.[0].function.name || ""}`);
const say = (agent, content, subscriber) => {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return agent.runAgent({}, subscriber);
};
const answer = (agent, payload, interrupts = agent.pendingInterrupts) =>
  agent.runAgent({ resume: buildResumeArray(interrupts, { [interrupts[0].id]: { status: "resolved", payload } }) });
const letTheToolEnd = () => fetch(`${url}/go`, { method: "POST" });
const charged = (amount) => [`user: charge ${amount}`, "assistant: charge", `tool: Charged ${amount}.`];

async function assertSameAfterReload(agent) {
  const reloaded = open(agent.threadId);
  await reloaded.runAgent();
  const lasting = ({ messages }) => messages.filter((m) => m.role !== "reasoning").map((m) => [m.id, m.content || ""]);
  assert.deepEqual(lasting(reloaded), lasting(agent));
}

const scenarios = {
  async "two turns with a tool"() {
    const ada = open("turns");
    await say(ada, "charge 1");
    await say(ada, "charge 2");
    assert.deepEqual(shown(ada), [1, 2].flatMap((n) => [...charged(n), `assistant: Seen: Charged ${n}.`]));
    await assertSameAfterReload(ada);
  },

  async "an approval given and one denied, and a second user"() {
    const ada = open("approvals");
    await say(ada, "charge 100");
    assert.equal(ada.pendingInterrupts[0].toolCallId, ada.messages[1].toolCalls[0].id);
    const bob = open("approvals", "bob");
    await assert.rejects(bob.runAgent(), /HTTP 403/);
    await assert.rejects(answer(bob, { approved: true }, ada.pendingInterrupts), /HTTP 403/);
    await assert.rejects(say(bob, "Hello."), /HTTP 403/);
    await answer(ada, { approved: true });
    assert.deepEqual(shown(ada), [...charged(100), "assistant: Seen: Charged 100."]);
    await say(ada, "charge 200");
    await answer(ada, { approved: false });
    assert.deepEqual([shown(ada)[6], ada.pendingInterrupts], ["tool: A person denied this call.", []]);
    await assertSameAfterReload(ada);
  },

  async "a disconnect in mid-tool"() {
    const ada = open("disconnect");
    await say(ada, "charge 7", { onStepStartedEvent: ({ event }) => void (event.stepName === "execute_tool" && ada.abortRun()) });
    const back = open("disconnect");
    await back.runAgent({}, { onMessagesSnapshotEvent: () => void letTheToolEnd() });
    assert.deepEqual(shown(back), [...charged(7), "assistant: Seen: Charged 7."]);
  },

  async "steering from a second tab"() {
    const [one, two] = [open("steering"), open("steering")];
    let steering;
    const steer = () => say(two, "Hurry.", { onRunStartedEvent: () => void letTheToolEnd() });
    await say(one, "charge 8", { onToolCallEndEvent: () => void (steering = steer()) });
    await steering;
    for (const tab of [one, two]) assert.deepEqual(shown(tab), [...charged(8), "user: Hurry.", "assistant: Seen: Hurry."]);
  },

  async "a tab that has missed a turn"() {
    const [one, two] = [open("tabs"), open("tabs")];
    for (const [tab, text] of [[one, "1"], [two, "2"], [one, "3"]]) await say(tab, text);
    assert.deepEqual(shown(one), ["1", "2", "3"].flatMap((n) => [`user: ${n}`, `assistant: Seen: ${n}`]));
  },

  async "a retry"() {
    const ada = open("retry");
    await say(ada, "stumble");
    assert.deepEqual(shown(ada), ["user: stumble", "reasoning: Right.", "assistant: Seen: stumble"]);
    await assertSameAfterReload(ada);
  },
};

(async () => {
  console.warn = (...words) => assert.fail(words.join(" "));
  for (const [name, scenario] of Object.entries(scenarios)) {
    await scenario();
    console.log(`passed: ${name}`);
  }
})().catch((error) => {
  console.log(error);
  process.exit(1);
});

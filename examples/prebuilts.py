"""The prebuilt loops. `strategraph eject NAME` prints one to paste and change."""

from strategraph import Agent
from strategraph.strategies import chat, plan_and_execute, react, reflect
from strategraph.testing import ScriptedModel, call


def weather(city: str) -> str:
    """Today's weather."""
    return "Rain."


look, plan = call("weather", city="Bergen"), call("give_list_str", result=["Check the weather."])
for strategy, script in [
    (react(), ["I need the weather.", look, "It rains.", "Take a coat."]),
    (reflect(max_revisions=1), ["Maybe.", "Check first.", look, "Take a coat."]),
    (plan_and_execute(), [plan, look, "It rains.", call("give_list_str", result=[]), "Take a coat."]),
]:
    result = Agent(ScriptedModel(script), [weather], strategy=strategy).run_sync("A coat for Bergen?")
    print(f"{strategy.name}: {result.output}")

agent = Agent(ScriptedModel(["Which city?", look, "Take a coat."]), [weather], strategy=chat())
asked = agent.run_sync("Do I need a coat?")
print("chat:", asked.question.text, agent.resume_sync(asked.session, "Bergen").question.text)

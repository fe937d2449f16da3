import pytest

from strategraph import Agent, Completion, Message, Model, ModelError, Usage
from tests.support.agents import events_of


class Echo(Model):
    async def send(self, request):
        return Completion(Message("assistant", request.messages[-1].content.upper()))


class Down(Model):
    async def send(self, request):
        raise ModelError("It is down.")


async def test_a_model_is_one_method_and_gets_fallbacks_and_accounting():
    result = await Agent(Down("down", fallbacks=[Echo("echo")]), max_tokens=1_000).run("hello")
    assert result.output == "HELLO"
    (call,) = events_of(result, "model_call")
    assert (call["model"], call["asked"], call["estimated_usage"]) == ("echo", "down", True)


async def test_its_own_count_and_price_are_taken():
    class Priced(Model):
        async def send(self, request):
            return Completion(Message("assistant", "a"), usage=Usage(70, 3, cost=0.25))

    assert (await Agent(Priced("priced")).run("hello")).usage == Usage(70, 3, 0, 0.25, 1)


@pytest.mark.parametrize(
    "answer", ["text", Message("assistant", "a"), Completion("a"), Completion(Message("user", "a"))]
)
async def test_a_wrong_answer_names_the_form(answer):
    class Wrong(Model):
        async def send(self, request):
            return answer

    with pytest.raises(ModelError, match=r"Wrong\.send must return Completion"):
        await Agent(Wrong("wrong")).run("hello")

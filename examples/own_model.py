"""A model of your own, with no litellm: one method. This one is a calculator that speaks through a tool."""

import json
import re
import sys

from strategraph import Agent, Completion, ContextOverflowError, Message, Model, Request, ToolCall, Usage


class Abacus(Model):
    """In `send` you would call your provider's SDK or your own server."""

    def __init__(self) -> None:
        super().__init__("abacus", context_window=4_000)

    async def send(self, request: Request) -> Completion:
        tokens = sum(len(message.content.split()) for message in request.messages)
        if tokens > 4_000:
            raise ContextOverflowError("Too many words.", window=4_000)  # The graph then compresses, and asks again.
        last = request.messages[-1]
        if last.role == "tool":
            reply = Message("assistant", f"That makes {last.content}.")
        else:
            numbers = [int(number) for number in re.findall(r"\d+", last.content)]
            call = ToolCall(f"call_{last.id}", request.tools[0]["name"], json.dumps({"numbers": numbers}))
            reply = Message("assistant", tool_calls=(call,))
        if request.on_token:  # Someone is watching, through Agent.stream.
            request.on_token("text", reply.content)
        return Completion(reply, usage=Usage(tokens, len(reply.content.split())), free=True)


def add(numbers: list[int]) -> int:
    """Add numbers up."""
    return sum(numbers)


if __name__ == "__main__":
    result = Agent(Abacus(), [add]).run_sync("What is 19 and 23?")
    print(result.output, f"({result.usage.calls} calls)")
    print("litellm was imported:", "litellm" in sys.modules)

"""LangChain's model-free ways to shorten a history, as compressors, so that the same replay can score them."""

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, trim_messages
from langchain_core.messages.utils import count_tokens_approximately


def _theirs(exchanges):
    for message in (message for exchange in exchanges for message in exchange.messages):
        about = {"content": message.content, "id": str(message.id)}
        if message.role == "assistant":
            calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in message.tool_calls]
            yield AIMessage(tool_calls=calls, **about)
        elif message.role == "tool":
            yield ToolMessage(tool_call_id=message.tool_call_id, **about)
        else:
            yield (SystemMessage if message.role == "system" else HumanMessage)(**about)


def _ours(kept, exchanges):
    by_id = {str(message.id): message for exchange in exchanges for message in exchange.messages}
    return [by_id[message.id].with_content(message.content) for message in kept]


def langchain_trim_messages(ctx, exchanges):
    """It is given our target in our own tokens, and our pinning keeps the task for it."""
    free = [exchange for exchange in exchanges if not exchange.pinned]
    theirs = list(_theirs(free))
    scale = count_tokens_approximately(theirs) / max(sum(exchange.tokens for exchange in free), 1)
    kept = trim_messages(
        theirs, max_tokens=int(ctx.target * scale), token_counter=count_tokens_approximately, start_on=("human", "ai")
    )
    return _ours(kept, free)


def langchain_clear_tool_uses(exchanges):
    theirs = list(_theirs(exchanges))
    ClearToolUsesEdit(trigger=0).apply(theirs, count_tokens=count_tokens_approximately)
    return _ours(theirs, exchanges)

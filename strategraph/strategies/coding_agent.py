from collections.abc import Mapping, Sequence
from json import dumps
from os import PathLike
from pathlib import Path

from strategraph import Context, Message, Model, Reply, Spec, Strategy, ToolCall, tool
from strategraph.compression import (
    CODING_CONCEPTS,
    RetrieveFactsFromHistory,
    characters_over,
    messages_over,
    window_share_over,
)
from strategraph.nodes import Approve, CallLLM, ExecuteTool, LoopGuard, Subgraph
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression
from strategraph.toolkits import coding_tools, folder_listing


def coding_agent(
    root: "str | PathLike[str]" = ".",
    *,
    approve: bool = True,
    retrieval_model: "Model | str | None" = None,
    allow_secrets: "Sequence[str]" = (),
    env: "Mapping[str, str] | None" = None,
) -> Strategy:
    """Reads, edits and runs the code in `root`. It brings its own tools, and asks before it changes anything.

    Files of secrets are withheld unless `allow_secrets` names them. The shell gets no secret but those in `env`.
    The folder's top level is listed before a request, unless the model can still see that list and it still holds.
    """
    list_directory, read_file, search_files, *changing = coding_tools(root, allow_secrets=allow_secrets, env=env)
    reading = [list_directory, read_file, search_files]
    in_order = "The calls of one reply run in order, each after the last has ended, even if that one failed."
    changing = [tool(each, description=f"{tool(each).schema['description']} {in_order}") for each in changing]
    folder = Path(root).resolve()
    where = f"The working folder is {dumps(str(folder), ensure_ascii=False)}. Give paths relative to it."

    # In the system prompt, each new file would cost a resumed session the provider's cache and its signed thinking.
    class ShowFolderAndCallLLM(CallLLM):
        """Puts the folder's top level before a request, unless the model can still see it as it is."""

        def spec(self) -> Spec:
            """Its own, which says that it leaves the reply alone, so that tokens can go to a web page."""
            return super().spec()

        async def __call__(self, ctx: Context, value: str | Message | None) -> Reply:
            if value is not None:
                listing = folder_listing(folder)
                shown = [m.content for m in ctx.history.messages if m.content.startswith(listing.partition(":")[0])]
                if shown[-1:] != [listing]:
                    ctx.add_message(Message("user", listing, origin="memory"))
            return await super().__call__(ctx, value)

    finding = single_run_with_history_compression()
    finding.replace("call_llm", ShowFolderAndCallLLM())
    finding.insert(LoopGuard(), before="execute_tool")
    find_code = Subgraph(
        finding,
        tools=reading,
        history="fresh",
        system_prompt="You find code. Search and read, then answer briefly with paths, line numbers and what is there. "
        + where,
    ).as_tool(
        name="find_code",
        description="Have a read-only helper find code. It starts with no context: it has not seen this conversation "
        "or its own earlier calls. Say in full what to look for. Only its answer comes back.",
    )

    s = single_run_with_history_compression(
        messages_over(200) | characters_over(200_000) | window_share_over(0.8),
        RetrieveFactsFromHistory(*CODING_CONCEPTS),
        retrieval_model,
    ).copy("coding_agent")
    s.instructions = (
        "You are a programmer at work in the working folder. Read code before you change it, and leave wide searches "
        "to find_code. Make the smallest change that does the task, and run the tests. If a call is denied, do not "
        "look for another way to do the same. The results of one reply are cut to fit the context window together, so "
        "read long files one at a time. End by saying what you changed, and what you checked. " + where
    )
    s.replace("call_llm", ShowFolderAndCallLLM())
    s.replace("execute_tool", ExecuteTool(tools=[*reading, find_code, *changing]))
    s.insert(LoopGuard(), before="execute_tool")

    def may_change_things(call: ToolCall) -> bool:  # Any tool that is not named here, so also one added later.
        memory = ("memory_write", "memory_forget", "search_events", "update_plan")
        return call.name not in ("list_directory", "read_file", "search_files", "find_code", "recall", *memory)

    if approve:
        s.insert(Approve(when=may_change_things), before="execute_tool")
    return s

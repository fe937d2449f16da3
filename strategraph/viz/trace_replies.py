"""Which model calls have their reply in the log. A call is logged at once, and its step's messages only later."""

from collections.abc import Sequence

from strategraph.log.events import Event, EventType


def replied_calls(group: Sequence[Event]) -> set[int]:
    """The `seq` of each, among the events of one outermost step. Ids that were taken back may be used again."""
    replied = set()
    last_reply: dict[str, int] = {}
    """By scope, of the attempt at a step that is being read. Events are read from the end."""
    failed: set[str] = set()
    for event in reversed(group):
        scope, data = event.scope, event.data
        if event.type in (EventType.STEP, EventType.NODE_RETRIED, EventType.SCOPE_STARTED):
            inside = f"{scope}/" if scope else ""
            last_reply = {path: id for path, id in last_reply.items() if path != scope and not path.startswith(inside)}
            (failed.add if "error" in data else failed.discard)(scope)
        elif event.type == EventType.MESSAGE and data["role"] == "assistant" and scope not in failed:
            last_reply.setdefault(scope, data["id"])
        elif event.type == EventType.MODEL_CALL and last_reply.get(scope, 0) > data.get("last_message", 0):
            replied.add(event.seq)
    return replied

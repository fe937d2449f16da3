"""Memory that outlasts a compression and a session. Its nodes are in `strategraph.nodes`."""

from strategraph.log.store import Hit
from strategraph.memory.code_graph import CodeGraph
from strategraph.memory.entries import Entry
from strategraph.memory.hand_over import HandOver
from strategraph.memory.memory import Memory
from strategraph.memory.reducers import Stores
from strategraph.memory.session_memory import SessionMemory
from strategraph.memory.tools import memory_tools
from strategraph.memory.words import content_words
from strategraph.tools.references import files_touched
from strategraph.tools.results import Items

__all__ = [
    "CodeGraph",
    "Entry",
    "HandOver",
    "Hit",
    "Items",
    "Memory",
    "SessionMemory",
    "Stores",
    "content_words",
    "files_touched",
    "memory_tools",
]

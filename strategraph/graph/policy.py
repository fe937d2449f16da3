"""How often and how long a node may try."""

from dataclasses import dataclass

from strategraph.graph.edge import ErrorTypes


@dataclass(frozen=True)
class Policy:
    retries: int = 0
    on: ErrorTypes = (Exception,)
    wait: float = 0.0
    seconds: float | None = None

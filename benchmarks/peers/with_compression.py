"""strategraph's default graph, which compresses to fit a window of 128,000 tokens."""

from strategraph.strategies import single_run_with_history_compression

from . import with_strategraph


def agent(script, database=None):
    return with_strategraph.agent(script, database, single_run_with_history_compression(), 128_000)

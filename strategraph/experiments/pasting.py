"""The code that builds a variant, for the user to paste."""

import ast
import builtins

from strategraph import compression
from strategraph._callables import as_code
from strategraph.graph.strategy import Strategy
from strategraph.nodes import CheckHistory, Compress
from strategraph.strategies import single_run, single_run_with_history_compression


def code_for(strategy: Strategy, name: str, retrieval_model: str | None) -> str:
    """A prebuilt's call where that says it all, or else the edits to make to the user's own graph."""
    if _shape(strategy) == _shape(single_run()):
        return "from strategraph.strategies import single_run\n\nstrategy = single_run()"
    nodes = {path: strategy.node(path) for kind in (CheckHistory, Compress) for path in strategy.find(kind)}
    calls = {path: _arguments(node, retrieval_model) for path, node in nodes.items()}
    given = {key: value for arguments in calls.values() for key, value in arguments.items()}
    prebuilt = single_run_with_history_compression
    is_prebuilt = _shape(strategy) == _shape(prebuilt())
    if is_prebuilt and not given.keys() & {"fallback", "recall"}:
        listed = "".join(f"\n    {key}={value}," for key, value in given.items())
        body = f"strategy = {prebuilt.__name__}({listed}{listed and chr(10)})"
        imports = [f"from strategraph.strategies import {prebuilt.__name__}"]
    else:
        edited = {n: type(nodes[n]).__name__ for n, arguments in calls.items() if arguments}
        lines = [
            f"strategy.replace({n!r}, {kind}({', '.join(f'{key}={value}' for key, value in calls[n].items())}))"
            for n, kind in edited.items()
        ]
        own = f"# With `strategy` as your own {name!r}{':' if lines else ', unchanged.'}"
        body = "\n".join([f"strategy = {prebuilt.__name__}()" if is_prebuilt else own, *lines])
        imports = [f"from strategraph.nodes import {', '.join(sorted(set(edited.values())))}"] if edited else []
        imports += [f"from strategraph.strategies import {prebuilt.__name__}"] * is_prebuilt
    used = _names_used(body) & set(compression.__all__)
    if yours := _names_used(body) - {*used, *dir(builtins), "strategy", prebuilt.__name__, "CheckHistory", "Compress"}:
        imports.append(f"# Import your own {', '.join(sorted(yours))} here.")
    imports[:0] = [f"from strategraph.compression import {', '.join(sorted(used))}"] if used else []
    return "\n".join([*imports, "", body]).lstrip()


def _shape(strategy: Strategy) -> object:
    """All but the settings that `_arguments` writes."""
    nodes = strategy.nodes.items()
    return strategy.edges, [
        (n, type(node), isinstance(node, CheckHistory | Compress) or getattr(node, "__dict__", 0)) for n, node in nodes
    ]


def _arguments(node: object, retrieval_model: str | None) -> dict[str, str]:
    arguments = {}
    if isinstance(node, CheckHistory) and (trigger := node.is_history_too_big) is not CheckHistory().is_history_too_big:
        arguments["is_history_too_big"] = repr(trigger)
    if isinstance(node, Compress):
        usual = Compress()
        if node.compression_strategy is not usual.compression_strategy:
            arguments["compression_strategy"] = as_code(node.compression_strategy)
        model = node.retrieval_model.name if node.retrieval_model else retrieval_model
        if model and getattr(node.compression_strategy, "needs_model", node.retrieval_model is not None):
            arguments["retrieval_model"] = repr(model)
        if node.fallback != usual.fallback:
            arguments["fallback"] = as_code(node.fallback)
        if not node.tools:
            arguments["recall"] = "False"
    # Where a lambda's source is not known, its place is left for the user to fill.
    return {key: "..." if value == "lambda" else value for key, value in arguments.items()}


def _names_used(code: str) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(code)))
        return {n.id for n in nodes if isinstance(n, ast.Name)} - {n.arg for n in nodes if isinstance(n, ast.arg)}
    except SyntaxError:  # A user's compressor may have settings that cannot be written as code.
        return set()

"""A Strategy shows as its picture in a notebook. It is taught that here, since drawing is above it."""

from strategraph.graph.strategy import Strategy


def _picture(strategy: Strategy, **_: object) -> dict[str, str]:
    from strategraph.viz.drawing import draw

    return draw(strategy)._repr_mimebundle_()


Strategy._repr_mimebundle_ = _picture  # type: ignore[attr-defined]

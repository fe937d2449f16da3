"""The data in arrays, tensors and tables, whose text leaves most of it out. None of their libraries is imported."""

from typing import Any

_TO_LISTS = ("tolist", "to_dicts", "to_pylist", "to_list", "numpy")  # NumPy and PyTorch, Polars, Arrow, TensorFlow.


def array_data(value: Any) -> Any:
    """Lists and dicts, whose items may need the same again; or the value itself if it is of no such kind."""
    kind = type(value)
    if any(base.__module__.partition(".")[0] == "pandas" for base in kind.__mro__):
        return _from_pandas(value)
    if hasattr(kind, "tocoo"):  # A sparse matrix may be far too big to fill in.
        cells = value.tocoo()
        return {"shape": cells.shape, "rows": cells.row, "columns": cells.col, "values": cells.data}
    if hasattr(kind, "dtype") and hasattr(kind, "tolist"):
        names = getattr(value.dtype, "names", None)
        if names or getattr(value.dtype, "kind", "") in ("M", "m"):  # `tolist` drops field names and units of time.
            return list(value) if value.ndim else {name: value[name] for name in names} if names else str(value)
    for method in _TO_LISTS:
        if callable(getattr(kind, method, None)):
            data = getattr(value, method)()
            return str(value) if type(data) is kind else data  # Python has no number for a long double.
    return value


def _from_pandas(value: Any) -> Any:
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(kind, "isoformat"):  # With its nanoseconds.
        return value.isoformat()
    if not hasattr(kind, "iloc"):
        return value.tolist() if hasattr(kind, "tolist") else value
    # Lists and not dicts, since labels can repeat.
    if hasattr(kind, "columns"):
        labels, data = {"columns": value.columns}, list(value.itertuples(index=False, name=None))
    else:
        labels, data = {"name": value.name}, value.tolist()
    if any(name is not None for name in value.index.names):
        labels["index_names"] = list(value.index.names)
    return {**labels, "index": value.index, "data": data}

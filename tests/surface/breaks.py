"""What would stop a program written against one surface from running on another."""


def breaks(old, new):
    for name, parameters in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif parameters is not None:
            yield from (f"{name}: {problem}" for problem in _call_breaks(parameters, new[name] or []))


def _call_breaks(old, new):
    def positional(parameters):
        return [each.partition("=")[0] for each in parameters if each[0] not in ":*" and each != "async"]

    now = {each.partition("=")[0]: each for each in new}
    for before in old:
        name, _, default = before.partition("=")
        after = now.get(name) or now.get(name.removeprefix(":"))
        if after is None:
            yield f"{name} is gone"
        elif default and after.partition("=")[2] != default:
            yield f"the default of {name} has changed"
    if positional(new)[: len(positional(old))] != positional(old):
        yield "the order of its arguments has changed"
    known = {each.partition("=")[0].lstrip(":") for each in old}
    yield from (
        f"{each} is new and required"
        for each in new
        if "=" not in each and each[0] != "*" and each.lstrip(":") not in known
    )

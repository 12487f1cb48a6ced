"""What a later version has broken of an earlier one's description. Additions break nothing."""

POSITIONAL = ("positional_only", "positional_or_keyword")
VARIABLE = ("var_positional", "var_keyword")


def breaks(released, current, path=""):
    """A sentence for each difference. Both are JSON; a list under the key `parameters` is a signature."""
    if isinstance(released, dict) and isinstance(current, dict):
        for key, value in released.items():
            if key not in current:
                yield f"{path}.{key} is gone".lstrip(".")
            elif key == "parameters":
                yield from _signature_breaks(value, current[key], path)
            else:
                yield from breaks(value, current[key], f"{path}.{key}".lstrip("."))
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        for index, (before, after) in enumerate(zip(released, current, strict=True)):
            yield from breaks(before, after, f"{path}.{index}")
    elif released != current or isinstance(released, bool) != isinstance(current, bool):
        yield f"{path} was {released!r} and is {current!r}"


def _signature_breaks(released, current, path):
    now = {_key(parameter): (index, parameter) for index, parameter in enumerate(current)}
    for index, before in enumerate(released):
        where = f"{path}({before['name']})"
        if _key(before) not in now:
            yield f"{where} is gone"
            continue
        place, after = now.pop(_key(before))
        if before["kind"] in POSITIONAL and (after["kind"] not in POSITIONAL or place != index):
            yield f"{where} is no longer at position {index}"
        if after["kind"] == "positional_only" != before["kind"]:
            yield f"{where} is no longer a keyword"
        if "default" in before and "default" not in after:
            yield f"{where} has lost its default"
        elif "default" in before:
            yield from breaks(before["default"], after["default"], where)
    for _, added in now.values():
        if "default" not in added and added["kind"] not in VARIABLE:
            yield f"{path}({added['name']}) is new and required"


def _key(parameter):
    """No caller sees the name of `*arguments` or `**options`."""
    return parameter["kind"] if parameter["kind"] in VARIABLE else parameter["name"]

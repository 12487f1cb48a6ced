"""Whether JSON that was read has the types that it was written with."""

import types
import typing
from typing import Any


def has_shape(value: Any, expected: Any) -> bool:
    """`expected` is an annotation made of JSON's types, unions, `list`, `Sequence`, `dict` and `TypedDict`."""
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if expected is Any:
        return True
    if origin in (typing.Union, types.UnionType):
        return any(has_shape(value, option) for option in arguments)
    if origin is dict:
        return isinstance(value, dict) and all(has_shape(item, arguments[1]) for item in value.values())
    if origin is not None:
        return isinstance(value, list) and all(has_shape(item, arguments[0]) for item in value)
    if typing.is_typeddict(expected):
        return misshapen_key(value, expected) is None and expected.__required_keys__ <= value.keys()
    if expected in (int, float):
        return type(value) is expected is float or (type(value) is int and abs(value) < 2**64)
    return isinstance(value, expected)


def misshapen_key(value: Any, holder: type) -> str | None:
    """The first key of `value` that lacks the type of `holder`'s attribute of that name. "" if it is no dict."""
    if not isinstance(value, dict):
        return ""
    hints = typing.get_type_hints(holder)
    return next(
        (key for key, item in value.items() if key in hints and not has_shape(item, hints[key])), None
    )

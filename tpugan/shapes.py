"""Whether JSON that was read has the types that it was written with."""

import functools
import typing
from collections.abc import Callable
from typing import Annotated, Any

import pydantic

# JSON's whole numbers have no limit, and NumPy's and TensorFlow's do.
Int64 = Annotated[int, pydantic.Field(ge=-(2**63), lt=2**63)]
_STRICT = pydantic.ConfigDict(strict=True, arbitrary_types_allowed=True)


def checked(value: Any, expected: Any) -> Any:
    """`value`, if it fits the annotation `expected`. Otherwise raises `pydantic.ValidationError`."""
    return _adapter(expected).validate_python((value,))[0]


def has_shape(value: Any, expected: Any) -> bool:
    try:
        checked(value, expected)
    except pydantic.ValidationError:
        return False
    return True


def misshapen_key(value: Any, holder: type) -> str | None:
    """The first key of `value` that lacks the type of `holder`'s attribute of that name. "" if it is no dict."""
    if not isinstance(value, dict):
        return ""
    hints = typing.get_type_hints(holder, include_extras=True)
    return next((key for key, x in value.items() if key in hints and not has_shape(x, hints[key])), None)


# In a tuple, since a bare dataclass or `TypedDict` takes no config from outside.
_adapter: Callable[[Any], pydantic.TypeAdapter] = functools.cache(
    lambda expected: pydantic.TypeAdapter(tuple[expected], config=_STRICT)  # type: ignore[valid-type]
)

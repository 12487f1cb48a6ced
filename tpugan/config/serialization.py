"""Configs as JSON. Code is never stored in it, only named."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from tpugan.config.base import Config, built_in_part
from tpugan.errors import UserError

TYPE = "@type"
CODE = "@code"
_MAX_DEPTH = 64


def to_json(value: Any, name_code: Callable[[Any], str] = repr) -> Any:
    """`name_code` names each class, function or object that is not tpugan's. Its names hold a colon."""
    if isinstance(value, Config):
        kind = type(value)
        name = kind.__name__ if Config.built_in.get(kind.__name__) is kind else name_code(kind)
        return {TYPE: name, **to_json(value.settings(), name_code)}
    if isinstance(value, list | tuple):
        return [to_json(item, name_code) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) and key[:1] != "@" for key in value):
        return {key: to_json(item, name_code) for key, item in value.items()}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return {CODE: name_code(value)}


def from_json(stored: Any, find_code: Callable[[str], Any] = built_in_part) -> Any:
    if isinstance(stored, list):
        return tuple(from_json(item, find_code) for item in stored)
    if not isinstance(stored, dict):
        return stored
    if CODE in stored:
        return find_code(stored[CODE])
    settings = {key: from_json(item, find_code) for key, item in stored.items() if key != TYPE}
    if TYPE not in stored:
        return settings
    kind = (find_code if ":" in stored[TYPE] else built_in_part)(stored[TYPE])
    if not (
        isinstance(kind, type) and issubclass(kind, Config)
    ):  # Or the JSON could have any function called.
        raise UserError(f"{stored[TYPE]} is not a class of settings.")
    if missing := [x.name for x in dataclasses.fields(kind) if x.name not in settings and _is_required(x)]:
        raise UserError(f"The stored {kind.__name__} has no {missing[0]}.")
    return kind(**settings)


def is_well_formed(stored: Any, depth: int = 0) -> bool:
    """Whether `to_json` could have written it."""
    if not isinstance(stored, dict | list):
        return True
    if isinstance(stored, dict) and not all(isinstance(stored.get(key, ""), str) for key in (TYPE, CODE)):
        return False
    items = stored.values() if isinstance(stored, dict) else stored
    return depth < _MAX_DEPTH and all(is_well_formed(item, depth + 1) for item in items)


def _is_required(field: dataclasses.Field) -> bool:
    return field.default is field.default_factory is dataclasses.MISSING


def code_names(stored: Any) -> Iterator[str]:
    """Every name in the JSON that `from_json` would hand to `find_code`."""
    for item in (item for _, item in walk([stored]) if isinstance(item, dict)):
        if CODE in item:
            yield item[CODE]
        elif ":" in item.get(TYPE, ""):
            yield item[TYPE]


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every setting below `value`, with its dotted path."""
    value = value.settings() if isinstance(value, Config) else value
    children = dict(enumerate(value)) if isinstance(value, list | tuple) else value
    for key, child in children.items() if isinstance(children, dict) else ():
        child_path = f"{path}.{key}" if path else str(key)
        yield child_path, child
        yield from walk(child, child_path)

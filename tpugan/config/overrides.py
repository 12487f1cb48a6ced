"""`--set=KEY=VALUE`. A value is a literal or a built-in part; it is parsed, never executed."""

import ast
import itertools
import re
import typing
from typing import Any

from tpugan.config.base import Config, ConfigT, alternatives, built_in_part, setting_types
from tpugan.config.serialization import walk
from tpugan.errors import UserError, brief, unknown_name

MAX_LENGTH, MAX_NESTING = 4000, 16
_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf"), "nan": float("nan")}


def apply_override(config: ConfigT, assignment: str) -> ConfigT:
    """A copy of `config` with one `KEY=VALUE` applied, such as `model.loss=Hinge()`."""
    if len(assignment) > MAX_LENGTH or _nesting(assignment) > MAX_NESTING:
        raise UserError(
            f"--set={brief(assignment)} is too long or too deeply nested. The limits are {MAX_LENGTH:,} characters "
            f"and {MAX_NESTING} levels of brackets."
        )
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UserError(
            f"--set takes KEY=VALUE, such as --set=model.latent_size=32, not {brief(assignment)}."
        )
    known = [path for path, _ in walk(config)]
    if key not in known:
        nested = [path for path in known if path.endswith(f".{key}")]
        if nested:
            raise UserError(f"There is no setting {key!r}. Did you mean {' or '.join(map(repr, nested))}?")
        raise unknown_name("setting", key, known)
    return _replace(config, key.split("."), text, Any)


def _nesting(text: str) -> int:
    return max(itertools.accumulate((x in "([{") - (x in ")]}") for x in text), default=0)


def _replace(holder: Any, path: list[str], text: str, expected: Any) -> Any:
    if not path:
        return _parse(text, expected)
    key, rest = path[0], path[1:]
    if isinstance(holder, Config):
        changed = _replace(getattr(holder, key), rest, text, setting_types(type(holder))[key])
        return holder.replace(**{key: changed})
    if isinstance(holder, dict):
        return {**holder, key: _replace(holder[key], rest, text, Any)}
    items = list(holder)
    items[int(key)] = _replace(items[int(key)], rest, text, _item_type(expected))
    return tuple(items)


def _parse(text: str, expected: Any) -> Any:
    options = alternatives(expected)
    is_none = type(None) in options and text.lower() in ("none", "null")
    takes_text = str in options or (_part_kind(expected) or Config).is_reference
    if takes_text and not is_none and not re.fullmatch(r"'.*'|\".*\"", text):
        return text
    if str in alternatives(_item_type(expected)) and not is_none and not text.startswith(tuple("(['\"")):
        return tuple(filter(None, map(str.strip, text.split(","))))
    if re.fullmatch(r"\d+(x\d+)+", text):
        return tuple(map(int, text.split("x")))
    try:
        value = _evaluate(ast.parse(text, mode="eval").body, expected)
    except UserError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):  # The last is the parser's.
        return text  # The setting's own check says what it wanted instead.
    wants_list = typing.get_origin(expected) is tuple and typing.get_args(expected)[-1] is ...
    return (value,) if wants_list and not isinstance(value, tuple) else value


def _evaluate(node: ast.expr, expected: Any) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return tuple(_evaluate(item, _item_type(expected)) for item in node.elts)
    kind = _part_kind(expected)
    if isinstance(node, ast.Name):
        if node.id.lower() in _WORDS:
            return _WORDS[node.id.lower()]
        return _construct(built_in_part(node.id, kind), [], []) if kind else node.id
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _construct(built_in_part(node.func.id, kind or Config), node.args, node.keywords)
    return ast.literal_eval(node)


def _construct(part: type[Config], arguments: list[ast.expr], keywords: list[ast.keyword]) -> Config:
    types = setting_types(part)
    named = {str(item.arg): _evaluate(item.value, types.get(str(item.arg), Any)) for item in keywords}
    try:
        return part(*(_evaluate(argument, Any) for argument in arguments), **named)
    except TypeError as error:
        raise UserError(f"{error}. Its settings are: {', '.join(types)}.") from None


def _item_type(expected: Any) -> Any:
    lists = [option for option in alternatives(expected) if typing.get_origin(option) is tuple]
    return typing.get_args(lists[0])[0] if lists else Any


def _part_kind(expected: Any) -> type[Config] | None:
    """The class of parts that a setting, or each of its items, may hold."""
    for option in (*alternatives(expected), *alternatives(_item_type(expected))):
        if typing.get_origin(option) is None and isinstance(option, type) and issubclass(option, Config):
            return option
    return None

"""`Config`: a frozen dataclass whose annotations are checked in the constructor."""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar

import pydantic
from pydantic_core import core_schema
from typing_extensions import dataclass_transform

from tpugan.errors import UserError, brief, require_known, unknown_name
from tpugan.shapes import checked

ConfigT = TypeVar("ConfigT", bound="Config")
T = TypeVar("T")
# Containers other than tuples come back from JSON as another type, so a setting that is one goes unchecked.
_CHECKED_ORIGINS = (None, tuple, Literal, Callable)
# Takes a class and the settings that its constructor was given, and returns those to use.
Rewrite = Callable[[type["Config"], dict[str, Any]], dict[str, Any]]
_rewrite: contextvars.ContextVar[Rewrite | None] = contextvars.ContextVar("rewrite", default=None)


class _Range(NamedTuple):
    holds: Callable[[Any], bool]
    rule: str


# Annotations that limit a setting whenever it is a number. A subclass inherits the limit.
Positive = Annotated[T, _Range(lambda x: x > 0, "above 0")]
NonNegative = Annotated[T, _Range(lambda x: x >= 0, "0 or more")]
Fraction = Annotated[float, _Range(lambda x: 0 <= x < 1, "at least 0 and below 1")]
# Far above real use. Past these, a slip of the finger would hang the process or take the machine's memory.
Depth = Annotated[Positive[T], _Range(lambda x: x <= 12, "12 at most")]
Count = Annotated[Positive[T], _Range(lambda x: x <= 256, "256 at most")]
Width = Annotated[Positive[T], _Range(lambda x: x <= 2**14, "16,384 at most")]
Size = Annotated[Positive[T], _Range(lambda x: x <= 2**18, "262,144 at most")]


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Config:
    """Settings as annotated class attributes. Each is a constructor argument and a `--set` key.

    A config holds no variables: whatever has state is made from it.
    """

    built_in: ClassVar[dict[str, type["Config"]]] = {}
    # Whether it stands for something that is stored elsewhere. `--set` then takes its path, and training leaves
    # its parts as they are.
    is_reference: ClassVar[bool] = False

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        if "__init__" in vars(cls):
            raise UserError(
                f"{cls.__name__} defines __init__, so its settings could not be saved. "
                "Declare each as an annotated class attribute, such as `width: int = 64`."
            )
        # A new default for an inherited setting needs no annotation, and a method takes a setting's place.
        annotations = dict(inspect.get_annotations(cls))
        for name, expected in _inherited_types(cls).items():
            if name in vars(cls):
                annotations.setdefault(name, ClassVar if inspect.isfunction(vars(cls)[name]) else expected)
        cls.__annotations__ = annotations
        dataclasses.dataclass(frozen=True, kw_only=kw_only)(cls)
        cls.__init__ = _with_checked_names(cls.__init__)  # type: ignore[method-assign]
        if cls.__module__.startswith("tpugan.") and not cls.__name__.startswith("_"):
            Config.built_in[cls.__name__] = cls

    def __post_init__(self) -> None:
        for name, expected in setting_types(type(self)).items():
            value = _conform(getattr(self, name), expected, f"{type(self).__name__}.{name}")
            object.__setattr__(self, name, value)
        self.validate()

    def validate(self) -> None:
        """Raises `UserError` for a setting outside its range. An override calls this, and adds its own checks."""
        for base in reversed(type(self).__mro__):
            for name, annotation in inspect.get_annotations(base).items():
                for limit in getattr(annotation, "__metadata__", ()):
                    if isinstance(limit, _Range) and isinstance(value := getattr(self, name), numbers.Real):
                        self.require(name, limit.holds(value), limit.rule)

    def require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise UserError(f"{type(self).__name__}.{name} must be {rule}, not {brief(getattr(self, name))}.")

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in setting_types(type(self))}

    def replace(self: ConfigT, **settings: Any) -> ConfigT:
        """A copy with some settings changed."""
        return type(self)(**{**self.settings(), **settings})

    @classmethod
    def adapt(cls, value: Any) -> Any:
        """Turns a value of another type, given where this class is expected, into an instance if it can."""
        return value

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        """Where this class is expected, pydantic checks that an instance is given, and not its settings again."""
        return core_schema.no_info_before_validator_function(
            lambda value: value if isinstance(value, cls) else cls.adapt(value),
            core_schema.is_instance_schema(cls),
        )


@contextlib.contextmanager
def rewriting(rewrite: Rewrite | None) -> Iterator[None]:
    """While it lasts, the settings of every config that this thread makes pass through `rewrite`."""
    token = _rewrite.set(rewrite)
    try:
        yield
    finally:
        _rewrite.reset(token)


def _with_checked_names(initialize: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialize)
    def __init__(self: Config, *values: Any, **settings: Any) -> None:
        kind = type(self)
        if rewrite := _rewrite.get():
            in_order = [field.name for field in dataclasses.fields(kind) if not field.kw_only]
            settings = rewrite(kind, {**dict(zip(in_order, values, strict=False)), **settings})
            values = values[len(in_order) :]
        require_known(f"{kind.__name__} setting", settings, setting_types(kind))
        initialize(self, *values, **settings)

    return __init__


def built_in_part(name: str, kind: type[Config] = Config) -> type[Config]:
    """tpugan's own subclass of `kind` with this name, whatever its case and underscores.

    A class is known once it is defined, and `tpugan.experiment` imports them all.
    """
    parts = {known: part for known, part in Config.built_in.items() if issubclass(part, kind)}
    for known, part in parts.items():
        if known.lower() == name.lower().replace("_", ""):
            return part
    raise unknown_name("part" if kind is Config else kind.__name__.lower(), name, parts)


def _setting_types(cls: type) -> dict[str, Any]:
    """Each setting's annotation, without its range."""
    names = [field.name for field in dataclasses.fields(cls)]
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        scope = getattr(inspect.getmodule(base), "__dict__", {})
        for name, annotation in inspect.get_annotations(base).items():
            holder = types.SimpleNamespace(__annotations__={name: annotation})
            try:
                hints[name] = typing.get_type_hints(holder, scope)[name] if name in names else Any
            except (NameError, TypeError):  # An annotation that only a type checker can resolve.
                hints.setdefault(name, Any)
    return {name: hints[name] for name in names}


setting_types: Callable[[type], dict[str, Any]] = functools.cache(_setting_types)


def _inherited_types(cls: type[Config]) -> dict[str, Any]:
    bases = [base for base in reversed(cls.__bases__) if issubclass(base, Config)]
    return {name: expected for base in bases for name, expected in setting_types(base).items()}


def alternatives(expected: Any) -> tuple[Any, ...]:
    """The members of a union, or the one type."""
    is_union = typing.get_origin(expected) in (typing.Union, types.UnionType)
    return typing.get_args(expected) if is_union else (expected,)


def _conform(value: Any, expected: Any, name: str) -> Any:
    options = alternatives(expected)
    if any(typing.get_origin(option) not in _CHECKED_ORIGINS for option in options):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(x, int) and x.bit_length() > 1000 for x in items):  # No float holds it.
        raise UserError(f"{name} is far too large.")
    for form in (value, _plain(value)):
        try:
            return checked(form, expected)
        except pydantic.ValidationError as error:
            causes = [x.get("ctx", {}).get("error") for x in error.errors()]
            if refusal := next((x for x in causes if isinstance(x, UserError)), None):  # That of an `adapt`.
                raise refusal from None
    for option in options:
        if typing.get_origin(option) is Literal and isinstance(value, str):
            raise unknown_name(name, value, map(str, typing.get_args(option)))
    raise UserError(f"{name} must be {_describe(expected)}, not {brief(value)}.")


def _plain(value: Any) -> Any:
    """A list as a tuple, a path as text, and a number such as 1e3 as a whole one."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, numbers.Real) and not isinstance(value, int) and float(value).is_integer():
        return int(value)  # type: ignore[call-overload]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _describe(expected: Any) -> str:
    plain = {int: "a whole number", float: "a number", str: "text", bool: "True or False", type(None): "None"}
    descriptions = []
    for option in alternatives(expected):
        origin, arguments = typing.get_origin(option), typing.get_args(option)
        if origin is Literal:
            descriptions.append(" or ".join(map(repr, arguments)))
        elif origin is tuple:
            count = "" if arguments[-1] is ... else f" of {len(arguments)}"
            descriptions.append(f"a list{count}, each {_describe(arguments[0])}")
        elif origin is Callable:
            descriptions.append("a function")
        else:
            descriptions.append(plain.get(option) or f"of type {getattr(option, '__name__', option)}")
    return " or ".join(descriptions)

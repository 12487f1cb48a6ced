"""Errors that a command reports as a message, with no traceback."""

import difflib
import importlib
import reprlib
import traceback
from collections.abc import Collection, Iterable
from types import ModuleType

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200


class UserError(ValueError):
    """A mistake in what was asked. The message names the cause and the fix; commands exit 2."""

    @classmethod
    def in_user_code(cls, error: BaseException, path: str) -> "UserError":
        """Says where in the user's own file `error` arose."""
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        return cls(f"{place}: {type(error).__name__}: {error}")


class RunError(RuntimeError):
    """A correct request that could not finish: a full disk, a loss that diverged. Commands exit 1."""


def brief(value: object) -> str:
    """A value for a message, cut short if it is long."""
    return _BRIEF.repr(value)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name outside `known`, with the nearest match if there is one."""
    by_lower_case = {option.lower(): option for option in sorted(known)}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return UserError(f"There is no {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return UserError(f"There is no {kind} {name!r}. Choose from: {', '.join(by_lower_case.values())}.")


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuses the first of `names` that is not among `known`."""
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(kind, unknown[0], known)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Imports an optional dependency, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the {extra!r} extra ({error}). In tpugan's folder run: pip install '.[{extra}]'"
        ) from error

"""What earlier releases stored, and the defaults that they had. No other file knows of them.

A run or a cache is upgraded in memory as it is opened, so reading one writes nothing into it.

    Release  Model directory  Prepared cache
    0.1      1                1
    0.2      1                1
    0.3      2                1

A release that changes a default, or renames a setting, raises `FORMAT` and adds to `_SETTINGS`.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tpugan import files
from tpugan.config.base import Config, rewriting
from tpugan.config.serialization import TYPE, from_json
from tpugan.errors import RunError, UserError
from tpugan.shapes import has_shape
from tpugan.user_modules import Module, UserModules

# Of the model directory.
FORMAT = 2

Settings = dict[str, Any]


# Settings


def _had(**defaults: Any) -> Callable[[type, Settings], Settings]:
    """For defaults that have changed. One that a user's subclass overrides is still that subclass's."""

    def fill(kind: type, settings: Settings) -> Settings:
        owners = {name: next(x for x in kind.__mro__ if name in vars(x)) for name in defaults}
        ours = {name: x for name, x in defaults.items() if owners[name].__module__.startswith("tpugan.")}
        return {**ours, **settings}

    return fill


# By format and class: what turns the settings that were given to it, or to a subclass, into the next format's.
# Each gets JSON or objects, writes a part as JSON, and leaves settings that are already today's as they are.
_SETTINGS: dict[int, dict[str, Callable[[type, Settings], Settings]]] = {
    1: {},
}


def upgrade_settings(written_for: int | None, kind: type, settings: Settings) -> Settings:
    """The settings that give today's `kind` the meaning which these had in the format `written_for`."""
    for version in range(written_for or FORMAT, FORMAT):
        for base in kind.__mro__:
            if base.__module__.startswith("tpugan.") and (upgrade := _SETTINGS[version].get(base.__name__)):
                settings = upgrade(kind, settings)
    return settings


def as_written_for(written_for: int | None) -> contextlib.AbstractContextManager[None]:
    """While it lasts, every `Config` that this thread makes has the defaults of that format. None is today's."""
    return rewriting(functools.partial(_rewrite, written_for) if written_for else None)


def _rewrite(written_for: int, kind: type[Config], settings: Settings) -> Settings:
    upgraded = upgrade_settings(written_for, kind, settings)
    return {name: from_json(x) if isinstance(x, dict) and TYPE in x else x for name, x in upgraded.items()}


# The record

# The steps of each built-in recipe, by its name and `revision`, that has another length now.
_PLANNED_STEPS = {("fashion_cgan", 0): 1500}


def upgrade_record(stored: dict[str, Any]) -> dict[str, Any]:
    """`experiment.json` in today's format. Its settings stay as they are, for `as_written_for` to read."""
    if stored.get("format") != 1 or not isinstance(stored.get("experiment"), dict):
        return stored
    recipe = (stored.get("name"), stored.get("revision", 0))
    planned = next((steps for known, steps in _PLANNED_STEPS.items() if known == recipe), None)
    return {
        # What 0.1 did not write.
        **{"calls": [], "sheet": [], "versions": [], "changes": [], "ranges": {}},
        **dict.fromkeys(("modules", "parent", "sized_for")),
        **stored,
        "format": 2,
        "experiment": {**stored["experiment"], "written_for": 1},
        "planned_steps": planned,
        "scored_as": None,
    }


def upgrade_weak_warnings(stored: Sequence[str], weak: str) -> list[str]:
    """The warnings of scores by random features. 0.1 praised samples by them, and 0.2 worded `weak` otherwise."""
    return [*(x for x in stored if not x.startswith(("Most samples look real", "Weak scores:"))), weak]


# The user's code


def modules_left_behind(source: bytes, folder: str | None) -> dict[str, Module]:
    """0.1 copied the experiment file alone, so its modules are those that it would import from its folder now."""
    found = UserModules(folder)
    with contextlib.suppress(OSError):
        found.add_imports_of(source)
    return found.sources


def earlier_trust(source: bytes, names: Iterable[str], has_modules: bool) -> list[tuple[object, ...]]:
    """What else a note of trust in this code may be a hash of. 0.1's covered nothing beside the file."""
    return [] if has_modules or b"__file__" in source else [(source, sorted(set(names)))]


# The prepared cache


def upgrade_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """0.1 wrote no ranges and no checksums. `missing_checksums` makes those when they are first needed."""
    segments = [{"checksums": [], **segment} for segment in stored["shards"]]
    return {"ranges": {}, "settings": {}, **stored, "shards": segments}


def missing_checksums(
    blocks: Sequence[str], sha256: str, checksum: Callable[[bytes], int]
) -> list[int] | None:
    """None if the blocks lack their segment's hash. They are kept in TPUGAN_HOME, as a cache may be read-only."""
    path = os.path.join(files.home(), "checksums", hashlib.sha256(sha256.encode()).hexdigest())
    with contextlib.suppress(UserError):
        if has_shape(stored := files.read_json(path), list[int]) and len(stored) == len(blocks):
            return stored
    digest, checksums = hashlib.sha256(), []
    for block in blocks:
        digest.update(content := files.read_bytes(block))
        checksums.append(checksum(content))
    if digest.hexdigest() != sha256:
        return None
    with contextlib.suppress(RunError):
        files.write_json(path, checksums)
    return checksums
